#include "tools/cli/wanted.hpp"

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/engines.hpp"
#include "spec/manifest.hpp"
#include "tools/cli/log.hpp"
#include "tools/cli/model.hpp"
#include "tools/cli/text_file.hpp"

namespace srt::cli {
namespace {

/// vLLM and SGLang cut the logits to the config's vocab, whatever the weights have. vLLM serves an
/// f32 model in bf16, unless it is told the dtype.
void fill_as_engine_does(const std::string& engine, const std::string& path, Json& spec) {
  const bool names_dtype = spec.contains("dtype");
  if (engine != "vllm" && !names_dtype) spec["dtype"] = "f32";  // They cast the logits to it.
  fill_from_model(path, spec, engine == "transformers" ? Source::weights : Source::config);
  if (engine == "vllm" && !names_dtype &&
      spec_from_json({{"dtype", spec["dtype"]}, {"vocab", 1}}).dtype == Dtype::f32) {
    fmt::print(stderr, "note: vLLM serves an f32 model in bf16; give --dtype for another\n");
    spec["dtype"] = "bf16";
  }
}

/// A bad value in a flag is bad usage, unlike one bad spec of a manifest.
Json specs_of_flags(const PrewarmCommand& command) {
  Json spec = Json::object();
  for (const auto& [name, values] : command.fields) {
    if (!values.empty()) spec[name] = values;
  }
  if (command.model && command.engine) {
    fill_as_engine_does(*command.engine, *command.model, spec);
  } else if (command.model) {
    fill_from_model(*command.model, spec, Source::weights);
  }
  if (spec.empty() && !command.engine) return Json::array();
  if (!spec.contains("dtype") || !spec.contains("vocab")) {
    fail(Fault::invalid_argument,
         "flags make a spec of their own, which needs --dtype and --vocab, or --model");
  }
  Json specs = Json::array({spec});
  if (command.engine) {
    for (const Wanted& server : expand_manifest({{"specs", std::exchange(specs, Json::array())}}))
      std::ranges::copy(engine_specs(*command.engine, server.spec), std::back_inserter(specs));
  }
  for (const Wanted& one : expand_manifest({{"specs", specs}})) spec_from_json(one.spec);
  return specs;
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
  std::ranges::copy(specs_of_flags(command), std::back_inserter(manifest["specs"]));
  if (manifest["specs"].empty()) {
    fail(Fault::invalid_argument,
         "nothing to prewarm; give a manifest, --from-log, --model, or --dtype and --vocab");
  }
  return manifest;
}

}  // namespace srt::cli
