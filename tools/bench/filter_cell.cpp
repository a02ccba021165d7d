#include "tools/bench/cell.hpp"

namespace srt::bench {

Measured measure_filter(const Cell& cell) {
  const sampling_rt::Spec spec = cell.spec();
  const sampling_rt::Kernel kernel = cell.runtime.kernel(spec);
  const std::size_t row_bytes = static_cast<std::size_t>(spec.vocab) * sizeof(float);
  const std::int64_t calls = cell.calls();

  const driver::DeviceMemory output(static_cast<std::size_t>(calls * cell.batch) * row_bytes);
  const double time = cell.timer.time(calls, [&](std::int64_t call) {
    sampling_rt::FilterArgs args;
    args.out = output.get<float>() + call * cell.batch * spec.vocab;
    kernel.filter(cell.on_device(call * cell.batch), args, cell.timer.stream().get());
  });

  const sampling_rt::Kernel cpu = cell.runtime.kernel(spec, SAMPLING_RT_DEVICE_CPU);
  const driver::Context context = driver::Context::current();
  check_some(calls * cell.batch, [&](std::int64_t row) {
    std::vector<float> expected(static_cast<std::size_t>(spec.vocab));
    std::vector<float> timed = expected;
    sampling_rt::FilterArgs args;
    args.out = expected.data();
    cpu.filter(cell.on_host(row), args);
    const driver::ContextScope scope(context);
    SRT_CUDA(cuMemcpyDtoH, timed.data(),
             output.address() + static_cast<std::size_t>(row) * row_bytes, row_bytes);
    if (timed != expected) throw cell.wrong(row);
  });
  return {time, cell.read(static_cast<std::size_t>(cell.batch) * row_bytes)};
}

}  // namespace srt::bench
