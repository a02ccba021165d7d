#include "tools/cli/wanted.hpp"

#include <filesystem>
#include <fstream>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"
#include "tools/cli/log.hpp"

namespace srt::cli {
namespace {

/// Reads no further than the limit, so an endless input is refused at once too.
Json read_json_file(const std::string& path, int deepest) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Fault::invalid_argument, "{}", std::generic_category().message(errno));
  std::string text(kLargestManifest + 1, '\0');
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (file.bad()) fail(Fault::invalid_argument, "it cannot be read");
  if (text.empty()) fail(Fault::invalid_argument, "it is empty");
  if (text.size() > kLargestManifest) fail(Fault::invalid_argument, "it is larger than 1 MiB");
  return parse_json(text, deepest);
}

/// A multimodal model keeps its language model's settings in text_config, which wins.
std::optional<Json> setting_of(const Json& config, std::initializer_list<const char*> names) {
  if (!config.is_object()) return std::nullopt;
  if (config.contains("text_config")) {
    if (auto nested = setting_of(config["text_config"], names)) return nested;
  }
  for (const char* name : names) {
    if (config.contains(name) && !config[name].is_null())
      return std::make_optional<Json>(config[name]);
  }
  return std::nullopt;
}

void fill_from_model(std::string path, Json& spec) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) path += "/config.json";
  within(in_quotes(path), [&] {
    const Json config = read_json_file(path, 32);
    const auto fill = [&](const char* field, std::initializer_list<const char*> names) {
      if (spec.contains(field)) return;
      const std::optional<Json> value = setting_of(config, names);
      if (!value) fail(Fault::invalid_argument, "it has no {}; give --{}", *names.begin(), field);
      spec[field] = *value;
    };
    fill("vocab", {"vocab_size"});
    fill("dtype", {"dtype", "torch_dtype"});
  });
}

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
      manifest = read_json_file(*command.manifest, 8);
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
