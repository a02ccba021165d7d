// The commands of sampling-rt, as their flags leave them. Each returns its exit status.
#pragma once

#include <optional>
#include <sampling_rt/sampling_rt.hpp>
#include <string>
#include <vector>

namespace srt::cli {

struct Common {
  bool json = false;
  std::optional<std::string> cache_dir;

  [[nodiscard]] sampling_rt::Runtime runtime() const {
    sampling_rt::Options options;
    if (cache_dir) options.cache_dir = cache_dir->c_str();
    return sampling_rt::Runtime(options);
  }
};

struct SampleCommand {
  std::string logits;
  std::optional<std::string> tensor;
  float temperature = 1;
  std::int64_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::string chain = "hf";
  std::string ties = "first";
  bool deterministic = true;
  std::optional<std::uint64_t> seed;
  std::optional<std::int64_t> draws;
  std::string device = "auto";
  std::optional<std::string> tokens;  ///< For `audit` alone.
};

struct PrewarmCommand {
  std::vector<std::string> ops{"sample"};
  std::vector<std::string> dtypes;
  std::vector<std::int64_t> vocabs;
  std::vector<std::int64_t> ks{0};
  std::vector<bool> deterministic{true};
  std::vector<std::string> chains{"hf"};
  std::vector<std::string> ties{"first"};
  std::vector<std::string> archs;
  std::optional<std::size_t> jobs;
};

int sample(const Common& common, const SampleCommand& command);
int audit(const Common& common, const SampleCommand& command);
int prewarm(const Common& common, const PrewarmCommand& command);
int doctor(const Common& common);

}  // namespace srt::cli
