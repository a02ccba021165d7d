#include "tools/cli/wanted.hpp"

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"
#include "tools/cli/log.hpp"
#include "tools/cli/model.hpp"
#include "tools/cli/text_file.hpp"

namespace srt::cli {
namespace {

/// A bad value in a flag is bad usage, unlike one bad spec of a manifest.
std::optional<Json> spec_of_flags(const PrewarmCommand& command) {
  Json spec = Json::object();
  for (const auto& [name, values] : command.fields) {
    if (!values.empty()) spec[name] = values;
  }
  if (command.model) fill_from_model(*command.model, spec);
  if (spec.empty()) return std::nullopt;
  if (!spec.contains("dtype") || !spec.contains("vocab")) {
    fail(Fault::invalid_argument,
         "flags make a spec of their own, which needs --dtype and --vocab, or --model");
  }
  for (const Wanted& one : expand_manifest({{"specs", Json::array({spec})}}))
    spec_from_json(one.spec);
  return std::make_optional<Json>(spec);
}

}  // namespace

Json manifest_for(const PrewarmCommand& command) {
  Json manifest{{"specs", Json::array()}};
  if (command.manifest) {
    within(in_quotes(*command.manifest), [&] {
      manifest = parse_json(read_text(*command.manifest, kLargestManifest));
      expand_manifest(manifest);  // Here, so that a fault names the file.
    });
  }
  for (auto& [name, module] : read_logs(command.logs).modules) {
    module.spec["arch"] = module.arch;
    manifest["specs"].push_back(module.spec);
  }
  if (const std::optional<Json> spec = spec_of_flags(command)) manifest["specs"].push_back(*spec);
  if (manifest["specs"].empty()) {
    fail(Fault::invalid_argument,
         "nothing to prewarm; give a manifest, --from-log, --model, or --dtype and --vocab");
  }
  return manifest;
}

}  // namespace srt::cli
