#include "tools/bench/host.hpp"

#include <chrono>
#include <sampling_rt/sampling_rt.hpp>

#include "cache/store.hpp"
#include "tools/bench/inputs.hpp"
#include "tools/common/process.hpp"
#include "tools/common/temporary.hpp"

namespace srt::bench {
namespace {

constexpr std::int64_t kVocab = 151936;

sampling_rt::Spec usual_spec() { return {SAMPLING_RT_BF16, kVocab, 50}; }

sampling_rt::Runtime runtime_in(const std::string& cache_dir) {
  sampling_rt::Options options;
  options.cache_dir = cache_dir.c_str();
  return sampling_rt::Runtime(options);
}

double seconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Microseconds of host time for each launch, in a burst that is too short to fill the queue.
double per_launch(const Timer& timer, const auto& launch) {
  constexpr int kBurst = 100;
  const double seconds = seconds_of([&] {
    for (int i = 0; i < kBurst; ++i) launch();
  });
  timer.stream().wait();
  return 1e6 * seconds / kBurst;
}

double free_bytes() {
  std::size_t available = 0;
  std::size_t total = 0;
  SRT_CUDA(cuMemGetInfo, &available, &total);
  return static_cast<double>(available);
}

double disk_hit_in_new_processes(const std::string& cache_dir, int ordinal) {
  std::vector<double> times(5);
  for (double& time : times) {
    const tools::Finished child = tools::run(
        {"/proc/self/exe", "--device", std::to_string(ordinal), "--time-disk-hit", cache_dir});
    if (child.status != 0) throw std::runtime_error("timing a disk hit failed: " + child.err);
    time = std::stod(child.out);
  }
  return median(times);
}

/// The time of a look-up among 10,000 entries over that among 10.
double crowded_over_sparse(const std::string& warm_cache, int arch) {
  const tools::TemporaryFolder folder;
  for (const int entries : {10, 10000}) {
    const cache::Store store(folder / std::to_string(entries));
    std::filesystem::copy(warm_cache, store.root(), std::filesystem::copy_options::recursive);
    for (int i = 1; i < entries; ++i) {
      const cache::Digest name = cache::Digest::of(std::to_string(i));
      std::filesystem::create_directory(store.path_of({name, name}).parent_path());
      std::ofstream(store.path_of({name, name})) << cache::encode({name, name}, {});
    }
  }
  const auto look_up = [&](const char* entries) {
    sampling_rt::Runtime runtime = runtime_in(folder / entries);
    return runtime.prewarm(usual_spec(), arch_name(arch)).seconds;
  };
  std::vector<double> ratios(201);
  for (double& ratio : ratios) ratio = look_up("10000") / look_up("10");
  return median(ratios);
}

}  // namespace

std::vector<Cost> measure_host_costs(const Timer& timer, int ordinal) {
  const tools::TemporaryFolder cache;
  const sampling_rt::Runtime runtime = runtime_in(cache.path());
  const sampling_rt::Kernel kernel = runtime.kernel(usual_spec());

  constexpr std::int64_t kBatch = 256;
  const DeviceRows rows(tools::Logits::of(model_like_rows(kVocab), kVocab, Dtype::bf16), kBatch);
  const driver::DeviceMemory tokens(kBatch * sizeof(std::int32_t));
  sampling_rt::SampleArgs args;
  args.logits = rows.on_device(0);
  args.tokens = tokens.get();
  args.top_k = 50;
  args.top_p = 0.9F;
  const auto launch = [&] { kernel.sample(args, timer.stream().get()); };

  const double free_before = free_bytes();
  args.batch = kBatch;
  per_launch(timer, launch);
  const double bytes_taken = free_before - free_bytes();

  args.batch = 8;
  std::vector<double> extra(101);
  for (double& time : extra)
    time = per_launch(timer, launch) - per_launch(timer, [&] { timer.launch_bare(); });
  return {{"host time per launch, over a bare one", median(extra), 1, 0.3, "us"},
          {"cold compile", runtime.stats().compile_seconds, 4, 1, "s"},
          {"disk hit to a launchable kernel", disk_hit_in_new_processes(cache.path(), ordinal), 5,
           1, "ms"},
          {"look-up among 10,000 entries, over 10",
           crowded_over_sparse(cache.path(), driver::Device::at(ordinal).arch), 1.1, 1.1, "times"},
          {"device memory taken by launches", bytes_taken, 0, 0, "bytes"}};
}

double time_disk_hit(const std::string& cache_dir) {
  std::optional<sampling_rt::Runtime> runtime;
  sampling_rt::ModuleInfo info;
  const double seconds = seconds_of([&] {
    runtime = runtime_in(cache_dir);
    static_cast<void>(runtime->kernel(usual_spec(), SAMPLING_RT_DEVICE_CURRENT, &info));
  });
  if (info.origin != SAMPLING_RT_ORIGIN_DISK)
    throw std::runtime_error("the module was not on disk");
  return 1e3 * seconds;
}

}  // namespace srt::bench
