// Manifests: lists of specs whose fields may be lists.
#pragma once

#include <vector>

#include "common/json.hpp"
#include "spec/spec.hpp"

namespace srt {

constexpr std::size_t kLargestManifest = std::size_t{1} << 20;
constexpr std::size_t kMostModules = 10000;

/// Strings as they are, and other scalars as JSON spells them, so "true" and true are alike.
std::string text_of(const char* name, const Json& value);

/// It may be written as 32000.0 or 3.2e4.
std::int64_t whole_number(const char* name, const std::string& text);

/// A whole number above 0, which may be written as text.
std::int64_t count_from_json(const char* name, const Json& value);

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
