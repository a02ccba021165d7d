#include "api/cache.hpp"

#include <algorithm>

#include "cache/prune.hpp"
#include "common/error.hpp"
#include "common/units.hpp"
#include "driver/nvrtc.hpp"

namespace srt::api {
namespace {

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

/// Adds the folder and its entries to `all`, with the most recently used first.
void add_folder(Json& all, const std::string& path, bool readonly) {
  all["folders"].push_back(
      {{"path", path}, {"readonly", readonly}, {"exists", cache::Folder::open(path).has_value()}});
  const cache::Store store(path);
  std::vector<cache::StoredFile> files = store.files();
  std::ranges::sort(files, std::greater{}, &cache::StoredFile::last_use);
  for (const cache::StoredFile& file : files) {
    if (file.kind != cache::StoredFile::Kind::entry) continue;
    if (auto entry = inspect(store, file)) all["entries"].push_back(std::move(*entry));
  }
}

}  // namespace

Json describe_cache(const jit::Settings& settings) {
  Json all{{"folders", Json::array()}, {"entries", Json::array()}};
  for (const std::string& path : settings.readonly_dirs) add_folder(all, path, true);
  if (settings.cache_dir) add_folder(all, *settings.cache_dir, false);
  return all;
}

Json prune_cache(const jit::Settings& settings, const sampling_rt_prune_args& args) {
  if (args.max_bytes < -1) reject("max_bytes", args.max_bytes, "0 or more, or -1");
  if (!(args.max_age_seconds >= 0) && args.max_age_seconds != -1)
    reject("max_age_seconds", args.max_age_seconds, "0 or more, or -1");
  if (!settings.cache_dir)
    fail(Fault::invalid_argument, "there is no home folder; set SAMPLING_RT_CACHE_DIR");
  cache::Limits limits{.bytes = args.max_bytes < 0 ? settings.cache_bytes
                                                   : static_cast<std::uint64_t>(args.max_bytes),
                       .leftover_age = {}};
  if (args.max_age_seconds >= 0) limits.age.emplace(args.max_age_seconds);
  const cache::Pruned pruned = cache::prune(cache::Store(*settings.cache_dir), limits);
  return {{"removed", pruned.removed},
          {"leftovers", pruned.leftovers},
          {"bytes_freed", pruned.bytes_freed},
          {"kept", pruned.kept},
          {"bytes_kept", pruned.bytes_kept}};
}

}  // namespace srt::api
