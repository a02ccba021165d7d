#include "runtime.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "common/error.hpp"
#include "spec/fields.hpp"

namespace srt::python {
namespace {

struct Process {
  nb::handle default_options;
  sampling_rt::Runtime* runtime = nullptr;
  std::set<Spec>* implied = new std::set<Spec>;  ///< Daemon threads may add to it during an exit.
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
  options.cpu_threads = given.text("cpu_threads");
  options.cpu_isa = given.text("cpu_isa");
  given.refuse_unread();
  return new sampling_rt::Runtime(options);
}

sampling_rt::Kernel load(const sampling_rt::Runtime& owner, const sampling_rt::Spec& spec) {
  const nb::gil_scoped_release released;
  const DelaysExit compiling;
  return owner.kernel(spec, SAMPLING_RT_DEVICE_CURRENT);
}

sampling_rt::Kernel find_kernel(const sampling_rt::Spec& spec, const CallContext& context,
                                const std::function<void(sampling_rt::Kernel)>& check) {
  // By canonical spec, so that a growing context or a sweep of k adds no entry.
  using Key = std::tuple<bool, unsigned long long, Spec>;
  static auto& kernels = *new std::map<Key, sampling_rt::Kernel>;
  const Key key{context.on_gpu(), context.id(), spec_of(spec)};
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  sampling_rt::Kernel kernel = runtime().kernel(spec, SAMPLING_RT_DEVICE_CPU);
  check(kernel);
  add_to_manifest(std::get<Spec>(key));
  if (context.on_gpu()) kernel = load(runtime(), spec);
  kernels.emplace(key, kernel);
  return kernel;
}

/// Most calls ask for the kernel of the call before, and making a spec canonical takes long.
class LastKernel {
 public:
  LastKernel(const sampling_rt_spec& spec, const CallContext& context, sampling_rt::Kernel kernel)
      : spec_(spec),
        chain_(chain_of(spec)),
        context_(context.on_gpu(), context.id()),
        kernel_(kernel) {}

  [[nodiscard]] bool serves(const sampling_rt_spec& spec, const CallContext& context) const {
    bool same = context_ == std::pair(context.on_gpu(), context.id()) && chain_ == chain_of(spec);
    for_each_row(kSpecFields, [&]<class Value, class Given>(const SpecField<Value, Given>& field) {
      if constexpr (!std::is_same_v<Value, Chain>)
        same = same && spec.*field.given == spec_.*field.given;
    });
    return same;
  }

  [[nodiscard]] sampling_rt::Kernel kernel() const { return kernel_; }

 private:
  static std::optional<std::string_view> chain_of(const sampling_rt_spec& spec) {
    return spec.chain == nullptr ? std::nullopt : std::optional<std::string_view>(spec.chain);
  }

  sampling_rt_spec spec_;
  std::optional<std::string> chain_;
  std::pair<bool, unsigned long long> context_;
  sampling_rt::Kernel kernel_;
};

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
    const SleepsIfEnded sleeps;
    const nb::object options = process().default_options();  // Other threads may run meanwhile.
    if (process().runtime == nullptr) process().runtime = create(options);
  }
  return *process().runtime;
}

void add_to_manifest(const Spec& spec) { process().implied->insert(spec); }

std::string manifest() {
  auto specs = nlohmann::ordered_json::array();
  for (const Spec& spec : *process().implied) specs.push_back(to_json(spec));
  return nlohmann::ordered_json{{"specs", specs}}.dump();
}

sampling_rt::Kernel kernel_for(const sampling_rt::Spec& spec, const CallContext& context,
                               const std::function<void(sampling_rt::Kernel)>& check) {
  static auto& last = *new std::optional<LastKernel>;
  if (!last || !last->serves(spec, context)) {
    const sampling_rt::Kernel kernel = find_kernel(spec, context, check);  // Other threads may run.
    last.emplace(spec, context, kernel);
  }
  return last->kernel();
}

}  // namespace srt::python
