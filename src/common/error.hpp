// The one exception type inside the library. src/api turns it into a result and a message.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace srt {

/// The values are those of sampling_rt_result.
enum class Fault {
  invalid_argument = 1,
  unavailable,
  compile_failed,
  driver_failed,
  io_failed,
  not_cached = 8
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}

  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fault, fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses a value, naming the field and what is allowed.
template <class T>
[[noreturn]] void reject(std::string_view field, const T& value, std::string_view allowed) {
  fail(Fault::invalid_argument, "{} is {}, but must be {}", field, value, allowed);
}

/// Runs `action`, and puts `place` before the message of its failure.
template <class Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", place, error.what());
  }
}

}  // namespace srt
