// sampling-rt prewarm.
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "common/error.hpp"
#include "common/text.hpp"
#include "driver/cuda.hpp"
#include "tools/cli/commands.hpp"
#include "tools/common/logits.hpp"
#include "tools/common/parallel.hpp"

namespace srt::cli {
namespace {

using Json = nlohmann::ordered_json;

std::set<int> archs_of(const PrewarmCommand& command) {
  std::set<int> archs;
  for (const std::string& arch : command.archs) archs.insert(parse_arch(arch));
  if (!archs.empty()) return archs;
  try {
    for (int i = 0; i < driver::Device::count(); ++i) archs.insert(driver::Device::at(i).arch);
  } catch (const Error& error) {
    fail(Fault::invalid_argument, "give --arch, such as --arch sm_90, since {}", error.what());
  }
  return archs;
}

/// Every combination of the lists, once for each canonical form.
std::map<std::string, sampling_rt::Spec> specs_of(const PrewarmCommand& command) {
  std::vector<sampling_rt::Spec> specs(1);
  const auto multiply = [&](const auto& values, auto set) {
    if (specs.size() * values.size() > 10000)
      fail(Fault::invalid_argument, "the lists multiply out to more than 10000 specs");
    std::vector<sampling_rt::Spec> product;
    for (const sampling_rt::Spec& spec : specs) {
      for (const auto& value : values) set(product.emplace_back(spec), value);
    }
    specs = std::move(product);
  };
  multiply(command.dtypes, [](auto& spec, const auto& name) {
    spec.dtype = tools::public_dtype(parse_dtype(name));
  });
  multiply(command.vocabs, [](auto& spec, auto vocab) { spec.vocab = vocab; });
  multiply(command.ks, [](auto& spec, auto k) { spec.k = k; });
  multiply(command.deterministic, [](auto& spec, bool on) { spec.deterministic = on ? 1 : 0; });
  multiply(command.chains, [](auto& spec, const auto& chain) { spec.chain = chain.c_str(); });
  multiply(command.ties, [](auto& spec, const auto& rule) {
    spec.ties = rule == "all" ? SAMPLING_RT_TIES_ALL : SAMPLING_RT_TIES_FIRST;
  });
  std::map<std::string, sampling_rt::Spec> distinct;
  for (const sampling_rt::Spec& spec : specs) distinct.emplace(spec.to_json(), spec);
  return distinct;
}

}  // namespace

int prewarm(const Common& common, const PrewarmCommand& command) {
  std::vector<std::pair<sampling_rt::Spec, std::string>> wanted;
  const auto specs = specs_of(command);
  for (const int arch : archs_of(command)) {
    for (const auto& [name, spec] : specs) wanted.emplace_back(spec, arch_name(arch));
  }
  sampling_rt::Runtime runtime = common.runtime();
  std::vector<Json> modules(wanted.size());
  const auto warm = [&](std::size_t i) {
    const auto& [spec, arch] = wanted[i];
    Json& module = modules[i] = {{"spec", Json::parse(spec.to_json())}, {"arch", arch}};
    try {
      const sampling_rt::ModuleInfo info = runtime.prewarm(spec, arch);
      module["result"] = info.origin == SAMPLING_RT_ORIGIN_BUILT ? "built" : "reused";
      module["key"] = info.key;
    } catch (const sampling_rt::Error& error) {
      module["result"] = "failed";
      module["error"] = error.what();
    }
    fmt::print(stderr, "{} {} for {} {}\n", module["result"].get<std::string>(),
               describe_spec(module["spec"]), arch, printable(module.value("error", "")));
  };
  tools::parallel_for(wanted.size(), warm, command.jobs.value_or(tools::hardware_threads()));

  const sampling_rt::Stats stats = runtime.stats();
  const std::uint64_t reused = stats.reused_from_disk + stats.reused_from_memory;
  if (common.json) {
    fmt::print("{}\n", one_line({{"built", stats.built},
                                 {"reused", reused},
                                 {"failed", stats.failed},
                                 {"modules", modules}}));
  } else {
    fmt::print("{} built, {} reused, {} failed\n", stats.built, reused, stats.failed);
  }
  return stats.failed == 0 ? 0 : 1;
}

}  // namespace srt::cli
