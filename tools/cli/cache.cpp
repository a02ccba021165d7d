// sampling-rt cache ls, verify, prune and clear.
#include <algorithm>

#include "common/error.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "spec/spec.hpp"
#include "tools/cli/commands.hpp"

namespace srt::cli {
namespace {

Json cache_of(const Common& common) {
  return Json::parse(sampling_rt::describe_cache(common.options()));
}

std::string damage_of(const Json& entry) {
  return fmt::format("damaged: {}: {}", in_quotes(entry["path"].get<std::string>()),
                     printable(entry["damage"].get<std::string>()));
}

int remove_by(const Common& common, const sampling_rt::PruneArgs& args) {
  const std::string report = sampling_rt::prune_cache(args, common.options());
  if (common.json) {
    fmt::print("{}\n", report);
    return 0;
  }
  const Json counts = Json::parse(report);
  const auto count = [&](const char* name) { return counts[name].get<std::uint64_t>(); };
  fmt::print("removed {} entries and {} leftovers ({}); kept {} ({})\n", count("removed"),
             count("leftovers"), size_name(count("bytes_freed")), count("kept"),
             size_name(count("bytes_kept")));
  return 0;
}

}  // namespace

int cache_ls(const Common& common) {
  const Json entries = cache_of(common)["entries"];
  std::uint64_t bytes = 0;
  for (const Json& entry : entries) {
    bytes += entry["size"].get<std::uint64_t>();
    if (common.json) continue;
    const std::string what =
        entry.contains("damage")
            ? damage_of(entry)
            : fmt::format("{:6}  {}  {}", entry["arch"].get<std::string>(),
                          entry["compiler"].get<std::string>(), describe_spec(entry["spec"]));
    fmt::print("{}  {:>9}  {}\n", entry["last_use"].get<std::string>(), size_name(entry["size"]),
               printable(what));
  }
  fmt::print("{}\n", common.json ? one_line({{"entries", entries}, {"bytes", bytes}})
                                 : fmt::format("{} entries, {}", entries.size(), size_name(bytes)));
  return 0;
}

int cache_verify(const Common& common) {
  const Json cache = cache_of(common);
  // A mistyped folder must not pass. The writable one need not exist beside read-only ones.
  for (const Json& folder : cache["folders"]) {
    if (folder["exists"] == false && (folder["readonly"] == true || cache["folders"].size() == 1))
      fail(Fault::invalid_argument, "there is no folder {}",
           in_quotes(folder["path"].get<std::string>()));
  }
  const Json& entries = cache["entries"];
  Json damaged = Json::array();
  std::copy_if(entries.begin(), entries.end(), std::back_inserter(damaged),
               [](const Json& entry) { return entry.contains("damage"); });
  if (common.json) {
    fmt::print(
        "{}\n",
        one_line({{"checked", entries.size()}, {"damaged", damaged.size()}, {"entries", damaged}}));
  } else {
    for (const Json& entry : damaged) fmt::print("{}\n", damage_of(entry));
    fmt::print("{} entries checked, {} damaged\n", entries.size(), damaged.size());
  }
  return damaged.empty() ? 0 : 1;
}

int cache_prune(const Common& common, const PruneCommand& command) {
  sampling_rt::PruneArgs args;
  if (command.max_size)
    args.max_bytes = static_cast<std::int64_t>(parse_size("--max-size", *command.max_size));
  if (command.max_age) {
    // Elsewhere a bare number is seconds; here it could as well mean days, and would remove
    // nearly all.
    if (command.max_age->find_first_not_of("0123456789.") == std::string::npos &&
        *command.max_age != "0") {
      reject("--max-age", in_quotes(*command.max_age), "a time with its unit, such as 12h or 30d");
    }
    args.max_age_seconds = parse_duration("--max-age", *command.max_age).count();
  }
  return remove_by(common, args);
}

int cache_clear(const Common& common) {
  sampling_rt::PruneArgs args;
  args.max_bytes = 0;
  return remove_by(common, args);
}

}  // namespace srt::cli
