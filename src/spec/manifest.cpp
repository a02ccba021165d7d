#include "spec/manifest.hpp"

#include <charconv>
#include <cmath>

#include "common/error.hpp"
#include "common/text.hpp"
#include "spec/fields.hpp"

namespace srt {
namespace {

std::size_t choice_count(const std::string& name, const Json& value) {
  if (value.is_array() && value.empty()) reject(name, "an empty list", "a value or a list of them");
  return value.is_array() ? value.size() : 1;
}

/// The entry with its own architectures, or else the manifest's.
Json complete(Json entry, const Json& manifest) {
  std::vector<std::string_view> known = spec_field_names();
  known.emplace_back("arch");
  check_fields("a spec", entry, known);
  if (!entry.contains("arch")) entry["arch"] = manifest.value("arch", Json());
  Json& arch = entry["arch"];
  if (arch.is_string()) arch = split_archs(arch.get<std::string>());
  return entry;
}

std::size_t combinations(const Json& entry) {
  std::size_t count = 1;
  for (const auto& [name, value] : entry.items())
    count = std::min(count * choice_count(name, value), kMostModules + 1);
  return count;
}

Wanted combination(const Json& entry, std::size_t index) {
  Wanted wanted{Json::object(), {}};
  for (const auto& [name, value] : entry.items()) {
    const std::size_t count = choice_count(name, value);
    (name == "arch" ? wanted.arch : wanted.spec[name]) =
        value.is_array() ? value[index % count] : value;
    index /= count;
  }
  return wanted;
}

/// No real value is long, and lists would multiply one that is.
void check_lengths(const Json& entry) {
  for (const auto& [name, value] : entry.items()) {
    for (const Json& choice : value.is_array() ? value : Json::array({value})) {
      if (one_line(choice).size() > 256) reject(name, shown(choice), "at most 256 bytes long");
    }
  }
}

}  // namespace

std::string text_of(const char* name, const Json& value) {
  if (value.is_structured() || value.is_null()) reject(name, shown(value), "text or a number");
  return std::string(trimmed(value.is_string() ? value.get<std::string>() : value.dump()));
}

std::int64_t whole_number(const char* name, const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value != std::floor(value) ||
      std::abs(value) > 0x1p53) {
    reject(name, in_quotes(text), "a whole number");
  }
  return static_cast<std::int64_t>(value);
}

std::int64_t count_from_json(const char* name, const Json& value) {
  const std::int64_t count = whole_number(name, text_of(name, value));
  if (count < 1) reject(name, count, "1 or more");
  return count;
}

int arch_from_json(const Json& value) { return parse_arch(text_of("arch", value)); }

std::vector<Wanted> expand_manifest(const Json& manifest) {
  check_fields("a manifest", manifest, {"specs", "arch", "version"});
  if (manifest.contains("version") && manifest["version"] != 1)
    reject("version", shown(manifest["version"]), "1");
  const Json& specs = field_of(manifest, "specs");
  if (!specs.is_array() || specs.empty())
    reject("specs", shown(specs), "a list of at least one spec");

  std::vector<Json> entries;
  std::size_t count = 0;
  for (const Json& entry : specs) {
    within(fmt::format("specs[{}]", entries.size()), [&] {
      check_lengths(entries.emplace_back(complete(entry, manifest)));
      count += combinations(entries.back());
    });
    if (count > kMostModules)
      fail(Fault::invalid_argument, "the lists multiply out to more than {} modules", kMostModules);
  }
  std::vector<Wanted> wanted;
  for (const Json& entry : entries) {
    for (std::size_t i = 0, end = combinations(entry); i < end; ++i)
      wanted.push_back(combination(entry, i));
  }
  return wanted;
}

std::vector<Wanted> read_manifest(std::string_view text) {
  if (text.size() > kLargestManifest)
    fail(Fault::invalid_argument, "the manifest is larger than 1 MiB");
  return within("the manifest", [&] { return expand_manifest(parse_json(text)); });
}

std::string prewarm_command(const Spec& spec, int arch) {
  std::string command = "sampling-rt prewarm";
  const Json fields = to_json(spec);
  for (const auto& [name, value] : fields.items())
    command += fmt::format(" --{} {}", name, text_of("", value));
  return command + " --arch " + arch_name(arch);
}

}  // namespace srt
