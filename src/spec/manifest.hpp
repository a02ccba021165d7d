// Specs as JSON, and manifests: lists of specs whose fields may be lists.
#pragma once

#include <vector>

#include "common/json.hpp"
#include "spec/spec.hpp"

namespace srt {

constexpr std::size_t kLargestManifest = std::size_t{1} << 20;
constexpr std::size_t kMostModules = 10000;

/// One spec, with no lists and no architecture.
Spec spec_from_json(const Json& fields);

/// From text such as "sm_90", or from a number such as 90 or 9.0.
int arch_from_json(const Json& value);

/// A module as a manifest wrote it. Its values have not been checked.
struct Wanted {
  Json spec;
  Json arch;  ///< Null if the manifest gave none.
};

/// Multiplies out the lists. Refuses unknown fields, and more than kMostModules before making any.
std::vector<Wanted> expand_manifest(const Json& manifest);

/// The same from text, which is at most kLargestManifest bytes.
std::vector<Wanted> read_manifest(std::string_view text);

/// The command that builds exactly this module.
std::string prewarm_command(const Spec& spec, int arch);

}  // namespace srt
