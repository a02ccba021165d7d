// Running another program, with no shell between.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "tools/common/temporary.hpp"

namespace srt::tools {

struct Finished {
  int status;  ///< The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

/// A running program. One that is not waited for is killed.
class Process {
 public:
  explicit Process(std::vector<std::string> command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void kill() const;
  Finished wait();

 private:
  TemporaryFolder output_;
  pid_t id_ = 0;
};

inline Finished run(std::vector<std::string> command) { return Process(std::move(command)).wait(); }

std::string read_file(const std::string& path);

}  // namespace srt::tools
