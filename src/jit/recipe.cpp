#include "jit/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/json.hpp"
#include "common/text.hpp"
#include "jit/config.hpp"

namespace srt::jit {

std::vector<std::string> default_options() {
  return {"--std=c++17", "--device-as-default-execution-space", "--fmad=false"};
}

Recipe::Recipe(const Spec& spec, int arch, const Ingredients& ingredients)
    : spec_(spec), arch_(arch), files_(ingredients.sources), options_(ingredients.options) {
  const std::string main_file = fmt::format("{}.cu", name_of(spec_.op));
  std::ranges::stable_partition(files_, [&](const auto& file) { return file.name == main_file; });
  // One generated file stands for all, so modules that differ only in spec record the same source.
  const std::string any_config = config_of({});
  std::vector<std::string_view> parts{any_config};
  for (const auto& file : files_) parts.insert(parts.end(), {file.name, file.text});
  source_digest_ = cache::Digest::of_parts(parts);
  files_.push_back({"config.hpp", config_of(spec_)});
}

std::vector<Recipe> Recipe::with_compatible() const {
  std::vector<Recipe> recipes{*this};
  for (const int other : compatible_archs(arch_)) {
    if (spec_.shared_bytes(other) <= most_block_shared_bytes(arch_))
      recipes.emplace_back(*this).arch_ = other;
  }
  return recipes;
}

cache::Address Recipe::address(int compiler_version) const {
  return {family(),
          cache::Digest::of_parts({one_line(description(compiler_version)), files_.back().text})};
}

cache::Digest Recipe::family() const {
  nlohmann::ordered_json fields = to_json(spec_);
  if (spec_.op != Op::topk) fields.erase("k");
  return cache::Digest::of_parts({one_line(fields), arch_name(arch_)});
}

std::optional<Relative> Recipe::compare(std::string_view description) const {
  try {
    const Json entry = parse_json(description);
    return Relative{entry.at("spec").at("k").get<u32>(), entry.at("nvrtc").get<int>(),
                    entry.at("source") == source_digest_.hex(),
                    entry.at("options") == Json(options_)};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

nlohmann::ordered_json Recipe::description(int compiler_version) const {
  return {{"spec", to_json(spec_)},
          {"arch", arch_name(arch_)},
          {"source", source_digest_.hex()},
          {"options", options_},
          {"nvrtc", compiler_version}};
}

std::string Recipe::compile(const driver::Nvrtc& compiler) const {
  return compiler.compile(files_, options_, arch_);
}

}  // namespace srt::jit
