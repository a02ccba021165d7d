#include "jit/events.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <system_error>

#include "cache/folder.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace srt::jit {
namespace {

constexpr int kLogVersion = 1;

/// Appends each line with one write, so that lines from many processes never interleave.
class AppendSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit AppendSink(const std::string& path)
      : path_(path),
        file_(::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, DEFFILEMODE)) {
    if (!file_) fail_to("open");
  }

 private:
  [[noreturn]] void fail_to(std::string_view action) const {
    const std::string cause = std::generic_category().message(errno);
    fail(Fault::io_failed, "cannot {} the log file {}: {}", action, in_quotes(path_), cause);
  }

  void sink_it_(const spdlog::details::log_msg& message) override {
    if (!cache::write_all(file_, fmt::format("{}\n", message.payload))) fail_to("write");
  }

  void flush_() override {}

  std::string path_;
  cache::Descriptor file_;
};

spdlog::level::level_enum parse_level(const std::string& text) {
  const std::string name = lower_case(text);
  const auto level = spdlog::level::from_str(name);  // Gives `off` for what it does not know.
  if (level == spdlog::level::off && name != "off") {
    reject("log_level", in_quotes(text), "debug, info, warn, error or off");
  }
  return level;
}

nlohmann::ordered_json fields_of(const Recipe& recipe, double seconds) {
  return {{"spec", to_json(recipe.spec())},
          {"arch", arch_name(recipe.arch())},
          {"duration_ms", std::round(seconds * 1e6) / 1e3}};
}

std::string describe(const Recipe& recipe) {
  return fmt::format("{} for {}", describe_spec(to_json(recipe.spec())), arch_name(recipe.arch()));
}

}  // namespace

Events::Events(const Settings& settings)
    : text_(std::make_shared<spdlog::logger>("sampling_rt",
                                             std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  text_->set_pattern("[%n] %l: %v");
  text_->set_level(parse_level(settings.log_level.value_or("warn")));
  if (settings.log_file) {
    lines_ = std::make_shared<spdlog::logger>("sampling_rt",
                                              std::make_shared<AppendSink>(*settings.log_file));
    lines_->set_error_handler(
        [text = text_](const std::string& error) { text->error("{}", error); });
  }
}

void Events::served(const Recipe& recipe, const Module& module, Origin origin, double seconds) {
  {
    const std::lock_guard lock(mutex_);
    ++(origin == Origin::built    ? counters_.built
       : origin == Origin::memory ? counters_.reused_from_memory
                                  : counters_.reused_from_disk);
  }
  nlohmann::ordered_json fields = fields_of(recipe, seconds);
  const std::string key = module.key.hex();
  fields["key"] = key;
  std::string stand_in;
  if (module.k != recipe.spec().k) {
    fields["served_k"] = module.k;
    stand_in = fmt::format(", as the module for k={}", module.k);
  }
  if (module.arch != recipe.arch()) {
    fields["served_arch"] = arch_name(module.arch);
    stand_in += fmt::format(", with the code for {}", arch_name(module.arch));
  }
  if (origin == Origin::built) {
    fields["reasons"] = module.reasons;
    text_->info("built {}{} in {:.0f} ms ({}), key {}", describe(recipe), stand_in, seconds * 1e3,
                fmt::join(module.reasons, ", "), key);
    append("built", fields);
  } else {
    const char* from = origin == Origin::memory ? "memory" : "disk";
    fields["from"] = from;
    text_->info("reused {} from {}{} in {:.2f} ms, key {}", describe(recipe), from, stand_in,
                seconds * 1e3, key);
    append("reused", fields);
  }
}

void Events::failed(const Recipe& recipe, std::string_view error, double seconds) {
  {
    const std::lock_guard lock(mutex_);
    ++counters_.failed;
  }
  nlohmann::ordered_json fields = fields_of(recipe, seconds);
  fields["error"] = error;
  text_->info("failed {}: {}", describe(recipe), in_quotes(error));  // The caller gets it whole.
  append("failed", fields);
}

void Events::compiled(double seconds) {
  const std::lock_guard lock(mutex_);
  counters_.compile_seconds += seconds;
}

void Events::damaged(const std::string& path, std::string_view how) {
  {
    const std::lock_guard lock(mutex_);
    ++counters_.damaged;
  }
  text_->warn("the cache entry {} is damaged and is not used: {}", in_quotes(path), how);
  append("damaged", {{"path", path}, {"error", how}});
}

void Events::warn(std::string_view message) {
  text_->warn("{}", message);
  append("warning", {{"message", message}});
}

Counters Events::counters() const {
  const std::lock_guard lock(mutex_);
  return counters_;
}

void Events::append(std::string_view event, const nlohmann::ordered_json& fields) {
  if (!lines_) return;
  nlohmann::ordered_json line{{"version", kLogVersion},
                              {"time", time_name(std::chrono::system_clock::now())},
                              {"pid", ::getpid()},
                              {"event", event}};
  line.update(fields);
  lines_->info("{}", one_line(line));
}

}  // namespace srt::jit
