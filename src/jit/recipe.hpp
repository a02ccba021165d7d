// Everything that a cubin is made from, and the key that follows from it.
#pragma once

#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "driver/nvrtc.hpp"
#include "spec/spec.hpp"

namespace srt::jit {

using Sources = std::vector<driver::SourceFile>;

/// The files of kernels/, as they were when the library was built.
const Sources& embedded_sources();

std::vector<std::string> default_options();

/// What goes into every module of a runtime.
struct Ingredients {
  Sources sources = embedded_sources();
  std::vector<std::string> options = default_options();
};

/// How a cache entry of a recipe's family stands to that recipe.
struct Relative {
  u32 k;
  int compiler_version;
  bool same_source;
  bool same_options;
};

class Recipe {
 public:
  Recipe(const Spec& spec, int arch, const Ingredients& ingredients);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] int arch() const { return arch_; }

  /// This recipe, and then the same for each other architecture whose module would run in its
  /// place.
  [[nodiscard]] std::vector<Recipe> with_compatible() const;

  /// The one key function. No path and no environment value goes into it.
  [[nodiscard]] cache::Address address(int compiler_version) const;

  /// The JSON that a cache entry records about itself.
  [[nodiscard]] nlohmann::ordered_json description(int compiler_version) const;

  /// Modules that differ only in source, options or compiler share a family. So do samplers that
  /// differ in k, since any of them gives the right token.
  [[nodiscard]] cache::Digest family() const;

  /// From an entry's description. Nothing if this release cannot read it.
  [[nodiscard]] std::optional<Relative> compare(std::string_view description) const;

  [[nodiscard]] std::string compile(const driver::Nvrtc& compiler) const;

 private:
  Spec spec_;
  int arch_;
  Sources files_;  ///< The operation's file first, then what it includes.
  std::vector<std::string> options_;
  cache::Digest source_digest_;
};

}  // namespace srt::jit
