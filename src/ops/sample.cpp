#include "ops/sample.hpp"

#include <bit>

#include "common/error.hpp"
#include "cpu/sample.hpp"

namespace srt::ops {
namespace {

void check_pointer(std::string_view field, const void* pointer, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment != 0) {
    reject(field, pointer, fmt::format("aligned to its {}-byte elements", alignment));
  }
}

template <class Parameter>
void check_array(std::string_view field, const Parameter& parameter) {
  check_pointer(field, parameter.array, parameter.wide ? 8 : 4);
}

/// An array turns a stage on whatever it holds, since the host cannot see its values.
template <class Parameter>
void check_stage(const Spec& spec, Stage stage, const Parameter& parameter, bool scalar_is_on) {
  check_array(name_of(stage), parameter);
  if ((scalar_is_on || parameter.array != nullptr) && !spec.chain.has(stage)) {
    fail(Fault::invalid_argument, "{} is set, but the chain \"{}\" has no such stage",
         name_of(stage), spec.chain.name());
  }
}

u32 forced_blocks_per_row(std::int64_t asked, Capacity capacity) {
  if (asked < 0 || asked > capacity.largest_cluster ||
      !std::has_single_bit(static_cast<u64>(asked))) {
    reject("blocks_per_row", asked,
           fmt::format("0 or a power of two up to {} on this GPU", capacity.largest_cluster));
  }
  return static_cast<u32>(asked);
}

/// Copies what a call points to onto the current device, and points the call at the copies.
class Staging {
 public:
  const void* input(const void* host, std::size_t bytes) {
    return copies_.emplace_back(host, bytes).get();
  }

  template <class Parameter>
  void parameter(Parameter& parameter, u32 batch) {
    if (parameter.array == nullptr) return;
    const std::size_t count = parameter.per_row ? batch : 1;
    parameter.array = input(parameter.array, count * (parameter.wide ? 8 : 4));
  }

 private:
  std::vector<driver::DeviceMemory> copies_;
};

}  // namespace

OnGpu load_sample(const driver::Context& context, const Spec& spec, std::string_view cubin) {
  driver::Function function(cubin, "sampling_rt_sample", spec.shape().shared_bytes());
  const Capacity capacity{static_cast<u32>(context.device().multiprocessors),
                          function.largest_cluster(kThreads, kMaxBlocksPerRow)};
  return {context, std::move(function), capacity};
}

void check_sample(const Spec& spec, const SampleParams& params) {
  const float temperature = params.temperature.scalar;
  const i64 top_k = params.top_k.scalar;
  const float top_p = params.top_p.scalar;
  const float min_p = params.min_p.scalar;
  if (!valid_temperature(temperature)) reject("temperature", temperature, "finite and at least 0");
  if (!valid_top_p(top_p)) reject("top_p", top_p, "above 0 and at most 1");
  if (!valid_min_p(min_p)) reject("min_p", min_p, "from 0 to 1");
  check_stage(spec, Stage::temperature, params.temperature, temperature != 1);
  check_stage(spec, Stage::top_k, params.top_k, top_k > 0 && top_k < spec.vocab);
  check_stage(spec, Stage::top_p, params.top_p, top_p != 1);
  check_stage(spec, Stage::min_p, params.min_p, min_p != 0);
  check_array("seeds", params.seed);
  check_array("positions", params.position);
  if (params.batch == 0) return;
  if (params.logits == nullptr) reject("logits", "null", "set");
  if (params.tokens == nullptr) reject("tokens", "null", "set");
  check_pointer("logits", params.logits, size_of(spec.dtype));
  check_pointer("tokens", params.tokens, params.wide_tokens ? 8 : 4);
  check_pointer("status", params.status, 4);
}

u32 plan_blocks_per_row(const Spec& spec, u32 outputs, Capacity capacity) {
  // Tuned on an H100. A row is split while each block has a multiprocessor to itself and two runs
  // of tiles. Larger clusters pack unevenly into the chip, so they get three quarters of it.
  u32 blocks = capacity.largest_cluster;
  const auto pays = [&] {
    const u32 room = blocks > 2 ? capacity.multiprocessors * 3 / 4 : capacity.multiprocessors;
    return blocks * outputs <= room && blocks * 2 * kRunTiles <= spec.shape().tiles();
  };
  while (blocks > 1 && !pays()) blocks /= 2;
  return blocks;
}

void sample(const Kernel& kernel, SampleCall call, CUstream stream) {
  SampleParams& params = call.params;
  check_sample(kernel.spec, params);
  params.marks = kernel.marks;
  if (!kernel.gpu) {
    if (stream != nullptr) reject("stream", fmt::ptr(stream), "null for a CPU kernel");
    if (call.blocks_per_row != 0)
      reject("blocks_per_row", call.blocks_per_row, "0 for a CPU kernel");
    return cpu::sample(kernel.spec, params);
  }
  const u32 outputs = params.batch * params.draws;
  const u32 blocks = call.blocks_per_row == 0
                         ? plan_blocks_per_row(kernel.spec, outputs, kernel.gpu->capacity)
                         : forced_blocks_per_row(call.blocks_per_row, kernel.gpu->capacity);
  if (outputs != 0)
    kernel.gpu->function.launch({outputs * blocks, kThreads, blocks}, stream, &params);
}

void sample_host(const Kernel& kernel, SampleCall call) {
  if (!kernel.gpu || call.params.batch == 0) return sample(kernel, call, nullptr);
  check_sample(kernel.spec, call.params);
  const driver::ContextScope scope(kernel.gpu->context);
  const SampleParams host = call.params;
  SampleParams& device = call.params;

  Staging staging;
  const u64 elements = (host.batch - 1) * host.row_stride + kernel.spec.vocab;
  device.logits = staging.input(host.logits, elements * size_of(kernel.spec.dtype));
  for (RealParameter* real : {&device.temperature, &device.top_p, &device.min_p}) {
    staging.parameter(*real, host.batch);
  }
  for (IntegerParameter* integer : {&device.top_k, &device.seed, &device.position}) {
    staging.parameter(*integer, host.batch);
  }
  const std::size_t token_bytes = std::size_t{host.batch} * host.draws * (host.wide_tokens ? 8 : 4);
  const driver::DeviceMemory tokens(token_bytes);
  const driver::DeviceMemory status(host.batch * sizeof(u32));
  device.tokens = tokens.get();
  device.status = status.get<u32>();

  sample(kernel, call, nullptr);
  tokens.download(host.tokens, token_bytes);
  if (host.status != nullptr) status.download(host.status, host.batch * sizeof(u32));
}

}  // namespace srt::ops
