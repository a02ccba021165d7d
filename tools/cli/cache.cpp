// sampling-rt cache ls, verify, prune and clear.
#include <algorithm>

#include "cache/prune.hpp"
#include "common/error.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "driver/nvrtc.hpp"
#include "jit/settings.hpp"
#include "spec/spec.hpp"
#include "tools/cli/commands.hpp"

namespace srt::cli {
namespace {

jit::Settings settings_for(const Common& common) {
  return jit::with_environment({.cache_dir = common.cache_dir});
}

std::vector<std::string> layers_of(const jit::Settings& settings) {
  std::vector<std::string> layers = settings.readonly_dirs;
  if (settings.cache_dir) layers.push_back(*settings.cache_dir);
  return layers;
}

/// Nothing if the entry was removed meanwhile.
std::optional<Json> inspect(const cache::Store& store, const cache::StoredFile& file) {
  Json entry{{"key", file.address.key.hex()},
             {"path", store.path_of(file.address).string()},
             {"size", file.bytes},
             {"last_use", time_name(file.last_use)}};
  try {
    const std::optional<cache::Entry> whole = store.load(file.address);
    if (!whole) return std::nullopt;
    const Json about = parse_json(whole->description);
    entry.update({{"spec", about.at("spec")},
                  {"arch", about.at("arch").get<std::string>()},
                  {"compiler", "nvrtc " + driver::version_name(about.at("nvrtc").get<int>())}});
  } catch (const std::exception& error) {
    entry["damage"] = error.what();
  }
  return std::make_optional<Json>(entry);
}

Json entries_in(const std::vector<std::string>& layers) {
  Json entries = Json::array();
  for (const std::string& layer : layers) {
    const cache::Store store(layer);
    std::vector<cache::StoredFile> files = store.files();
    std::ranges::sort(files, std::greater{}, &cache::StoredFile::last_use);
    for (const cache::StoredFile& file : files) {
      if (file.kind != cache::StoredFile::Kind::entry) continue;
      if (auto entry = inspect(store, file)) entries.push_back(std::move(*entry));
    }
  }
  return entries;
}

std::string damage_of(const Json& entry) {
  return fmt::format("damaged: {}: {}", in_quotes(entry["path"].get<std::string>()),
                     printable(entry["damage"].get<std::string>()));
}

int remove_by(const Common& common, const jit::Settings& settings, const cache::Limits& limits) {
  if (!settings.cache_dir)
    fail(Fault::invalid_argument, "there is no home folder; give --cache-dir");
  const cache::Pruned pruned = cache::prune(cache::Store(*settings.cache_dir), limits);
  if (common.json) {
    fmt::print("{}\n", one_line({{"removed", pruned.removed},
                                 {"leftovers", pruned.leftovers},
                                 {"bytes_freed", pruned.bytes_freed},
                                 {"kept", pruned.kept},
                                 {"bytes_kept", pruned.bytes_kept}}));
  } else {
    fmt::print("removed {} entries and {} leftovers ({}); kept {} ({})\n", pruned.removed,
               pruned.leftovers, size_name(pruned.bytes_freed), pruned.kept,
               size_name(pruned.bytes_kept));
  }
  return 0;
}

}  // namespace

int cache_ls(const Common& common) {
  const Json entries = entries_in(layers_of(settings_for(common)));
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
  const jit::Settings settings = settings_for(common);
  // A mistyped folder must not pass. The writable one need not exist beside read-only ones.
  for (const std::string& layer :
       settings.readonly_dirs.empty() ? layers_of(settings) : settings.readonly_dirs) {
    if (!cache::Folder::open(layer))
      fail(Fault::invalid_argument, "there is no folder {}", in_quotes(layer));
  }
  const Json entries = entries_in(layers_of(settings));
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
  const jit::Settings settings = settings_for(common);
  cache::Limits limits{.bytes = command.max_size ? parse_size("--max-size", *command.max_size)
                                                 : settings.cache_bytes,
                       .leftover_age = {}};
  if (command.max_age) {
    // Elsewhere a bare number is seconds; here it could as well mean days, and would remove nearly
    // all.
    if (command.max_age->find_first_not_of("0123456789.") == std::string::npos &&
        *command.max_age != "0") {
      reject("--max-age", in_quotes(*command.max_age), "a time with its unit, such as 12h or 30d");
    }
    limits.age = parse_duration("--max-age", *command.max_age);
  }
  return remove_by(common, settings, limits);
}

int cache_clear(const Common& common) {
  return remove_by(common, settings_for(common), {.bytes = 0, .leftover_age = {}});
}

}  // namespace srt::cli
