// How the command-line programs parse their arguments and end.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <iostream>
#include <optional>
#include <sampling_rt/sampling_rt.hpp>

#include "common/error.hpp"
#include "common/text.hpp"

namespace srt::tools {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

/// An exit status if there is nothing more to do, as after --help.
inline std::optional<int> parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail(Fault::invalid_argument, "{} (see --help)", error.what());
  }
}

/// Runs a program's body. What it throws becomes a message and an exit status.
template <class Body>
int exit_status_of(const char* program, Body body) {
  const auto complain = [&](const char* message, bool bad_input) {
    std::cerr << program << ": " << printable(message) << '\n';
    return bad_input ? kExitBadInput : kExitFailed;
  };
  try {
    const int status = body();
    return std::fflush(stdout) == 0 ? status : complain("cannot write to standard output", false);
  } catch (const Error& error) {
    return complain(error.what(), error.fault() == Fault::invalid_argument);
  } catch (const sampling_rt::Error& error) {
    return complain(error.what(), error.code() == SAMPLING_RT_INVALID_ARGUMENT);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", false);
  } catch (const std::exception& error) {
    return complain(error.what(), false);
  }
}

}  // namespace srt::tools
