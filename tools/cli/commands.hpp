// The commands of sampling-rt, as their flags leave them. Each returns its exit status.
#pragma once

#include <map>
#include <optional>
#include <sampling_rt/sampling_rt.hpp>
#include <string>
#include <vector>

namespace srt::cli {

struct Common {
  bool json = false;
  std::optional<std::string> cache_dir;

  [[nodiscard]] sampling_rt::Options options() const {
    sampling_rt::Options options;
    if (cache_dir) options.cache_dir = cache_dir->c_str();
    return options;
  }

  [[nodiscard]] sampling_rt::Runtime runtime() const { return sampling_rt::Runtime(options()); }
};

struct SampleCommand {
  std::string logits;
  std::optional<std::string> tensor;
  sampling_rt::SampleArgs parameters;  ///< Only their scalars and the draw's version are set.
  std::optional<std::string> history;
  std::vector<std::int32_t> dry_breakers;
  std::string chain = "hf";
  std::string ties = "first";
  bool deterministic = true;
  std::optional<std::uint64_t> seed;
  std::optional<std::int64_t> draws;
  std::string device = "auto";
  std::optional<std::string> tokens;  ///< For `audit` alone.
};

struct TopKCommand {
  std::string scores;
  std::optional<std::string> tensor;
  std::int64_t k = 0;
  std::string sort = "none";
  bool deterministic = true;
  std::optional<std::string> lengths;
  std::optional<std::string> starts;
  std::optional<std::string> ends;
  std::int32_t rows_per_request = 1;
  std::string device = "auto";
};

struct PrewarmCommand {
  std::optional<std::string> manifest;
  std::vector<std::string> logs;
  std::optional<std::string> model;
  std::optional<std::string> engine;
  std::map<std::string, std::vector<std::string>> fields;  ///< A spec's; empty if not given.
  std::vector<std::string> archs;
  std::optional<std::string> write_manifest;
  std::int32_t jobs = 0;
  bool check = false;
};

struct PruneCommand {
  std::optional<std::string> max_size;
  std::optional<std::string> max_age;
};

struct ReportCommand {
  std::vector<std::string> logs;
  std::optional<std::uint64_t> max_built;
  bool markdown = false;
};

int cache_ls(const Common& common);
int cache_verify(const Common& common);
int cache_prune(const Common& common, const PruneCommand& command);
int cache_clear(const Common& common);
int report(const Common& common, const ReportCommand& command);
int sample(const Common& common, const SampleCommand& command);
int audit(const Common& common, const SampleCommand& command);
int topk(const Common& common, const TopKCommand& command);
int prewarm(const Common& common, const PrewarmCommand& command);
int doctor(const Common& common);

}  // namespace srt::cli
