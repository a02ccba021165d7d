#include "tools/cli/wanted.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/manifest.hpp"
#include "tools/cli/log.hpp"

namespace srt::cli {
namespace {

/// Reads no further than the limit, so an endless input is refused at once too.
std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Fault::invalid_argument, "{}", std::generic_category().message(errno));
  std::string text(kLargestManifest + 1, '\0');
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (file.bad()) fail(Fault::invalid_argument, "it cannot be read");
  if (text.empty()) fail(Fault::invalid_argument, "it is empty");
  if (text.size() > kLargestManifest) fail(Fault::invalid_argument, "it is larger than 1 MiB");
  return text;
}

/// Python's json writes Infinity and NaN, and the configs of Mamba-like models have them.
std::string with_null_for_non_finite(std::string_view text) {
  std::string strict;
  bool in_string = false;
  while (!text.empty()) {
    const auto words = {"-Infinity", "Infinity", "NaN"};
    const auto* word =
        std::ranges::find_if(words, [&](const char* one) { return text.starts_with(one); });
    const bool replace = !in_string && word != words.end();
    const std::string_view piece = replace ? *word : text.substr(0, text[0] == '\\' ? 2 : 1);
    if (piece == "\"") in_string = !in_string;
    strict += replace ? "null" : piece;
    text.remove_prefix(piece.size());
  }
  return strict;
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
    const Json config = parse_json(with_null_for_non_finite(read_text(path)), 32);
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
      manifest = parse_json(read_text(*command.manifest));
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
