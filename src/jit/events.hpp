// What became of each request for a module: counted, and logged as text and as JSON Lines.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "jit/recipe.hpp"
#include "jit/settings.hpp"

namespace spdlog {
class logger;
}

namespace srt::jit {

/// The values are those of sampling_rt_origin.
enum class Origin { built = 1, memory, disk };

struct Module {
  cache::Digest key;
  std::string cubin;
  u32 k;                             ///< In no-compile mode it may not be the k that was asked for.
  int arch;                          ///< It may be a compatible one.
  std::vector<std::string> reasons;  ///< Why it was built, if it was.
};

struct Counters {
  std::uint64_t built = 0;
  std::uint64_t reused_from_memory = 0;
  std::uint64_t reused_from_disk = 0;
  std::uint64_t failed = 0;
  std::uint64_t damaged = 0;
  double compile_seconds = 0;
};

/// Safe from many threads. Its loggers are its own, and spdlog's registry never sees them.
class Events {
 public:
  explicit Events(const Settings& settings);

  void served(const Recipe& recipe, const Module& module, Origin origin, double seconds);
  void failed(const Recipe& recipe, std::string_view error, double seconds);
  void compiled(double seconds);
  void damaged(const std::string& path, std::string_view how);
  void warn(std::string_view message);

  [[nodiscard]] Counters counters() const;

 private:
  void append(std::string_view event, const nlohmann::ordered_json& fields);

  std::shared_ptr<spdlog::logger> text_;
  std::shared_ptr<spdlog::logger> lines_;  ///< Null without a log file.
  mutable std::mutex mutex_;
  Counters counters_;
};

}  // namespace srt::jit
