#include "runtime.hpp"

#include <array>
#include <map>
#include <tuple>

#include "arguments.hpp"
#include "common/error.hpp"
#include "spec/spec.hpp"

namespace srt::python {
namespace {

struct Process {
  nb::handle default_options;
  sampling_rt::Runtime* runtime = nullptr;
};

Process& process() {
  static Process state;
  return state;
}

sampling_rt::Runtime* create(nb::handle keywords) {
  const Arguments given(keywords);
  sampling_rt::Options options;
  options.cache_dir = given.text("cache_dir");
  options.readonly_dirs = given.text("readonly_dirs");
  options.cache_size = given.text("cache_size");
  options.lock_timeout = given.text("lock_timeout");
  options.no_compile = given.text("no_compile");
  options.allow_world_writable = given.text("allow_world_writable");
  options.log_file = given.text("log_file");
  options.log_level = given.text("log_level");
  options.nvrtc = given.text("nvrtc");
  return new sampling_rt::Runtime(options);
}

/// Sizes are rounded as the library rounds them, so a growing context or a sweep of k adds none.
auto key_of(const sampling_rt::Spec& spec, std::int32_t device) {
  const bool selects = spec.op == SAMPLING_RT_OP_TOPK;
  return std::tuple{device,
                    spec.op,
                    spec.dtype,
                    selects ? std::int64_t{topk_capacity(spec.vocab)} : spec.vocab,
                    selects ? spec.k : std::int64_t{top_k_bucket(spec.k, spec.vocab)},
                    spec.deterministic,
                    spec.ties,
                    spec.sort,
                    std::array{spec.input, spec.bitmask, spec.logit_bias, spec.penalties,
                               spec.logprobs, spec.output, spec.rule, spec.draft, spec.draft_dtype},
                    std::string(spec.chain == nullptr ? "hf" : spec.chain)};
}

Loaded load(const sampling_rt::Runtime& owner, const sampling_rt::Spec& spec, std::int32_t device) {
  const nb::gil_scoped_release released;
  const sampling_rt::Kernel kernel = owner.kernel(spec, device);
  // The runtime now keeps the primary context alive.
  return {kernel,
          device == SAMPLING_RT_DEVICE_CPU ? nullptr : driver::Context::primary(device).handle()};
}

}  // namespace

void set_default_options(nb::handle function) { process().default_options = function.inc_ref(); }

void configure(nb::handle keywords) {
  if (process().runtime != nullptr) {
    throw sampling_rt::Error(SAMPLING_RT_UNAVAILABLE,
                             "configure() must be the first call to sampling_rt, and come once");
  }
  process().runtime = create(keywords);
}

sampling_rt::Runtime& runtime() {
  if (process().runtime == nullptr) {
    const nb::object options = process().default_options();  // Other threads may run meanwhile.
    if (process().runtime == nullptr) process().runtime = create(options);
  }
  return *process().runtime;
}

Loaded kernel_for(const sampling_rt::Spec& spec, std::int32_t device,
                  const std::function<void(sampling_rt::Kernel)>& check) {
  static auto& kernels = *new std::map<decltype(key_of(spec, device)), Loaded>;
  auto key = key_of(spec, device);
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  check(runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU));
  const Loaded loaded = load(runtime(), spec, device);
  kernels.emplace(std::move(key), loaded);
  return loaded;
}

Running::Running(const Loaded& loaded) {
  if (loaded.context == nullptr) return;
  static const auto get_current = SRT_CUDA_FUNCTION(cuCtxGetCurrent);
  CUcontext current = nullptr;
  driver::check("cuCtxGetCurrent", get_current(&current));
  if (current == loaded.context) return;
  static const auto push = SRT_CUDA_FUNCTION(cuCtxPushCurrent);
  static const auto pop = SRT_CUDA_FUNCTION(cuCtxPopCurrent);
  driver::check("cuCtxPushCurrent", push(loaded.context));
  pop_ = pop;
}

Running::~Running() {
  CUcontext popped = nullptr;
  if (pop_ != nullptr) pop_(&popped);
}

}  // namespace srt::python
