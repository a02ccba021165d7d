// A forked copy of the test, for what only a real process can show.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <utility>

namespace srt::test {

class Child {
 public:
  /// The child exits with 0 if `body` returns true.
  template <class Body>
  explicit Child(Body body) : id_(::fork()) {
    if (id_ != 0) return;
    ::alarm(60);  // So a hang ends, as a failure.
    try {
      std::_Exit(body() ? 0 : 1);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      std::_Exit(2);
    }
  }
  Child(Child&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
  ~Child() {
    kill();
    if (id_ > 0) wait();
  }

  void kill() const {
    if (id_ > 0) ::kill(id_, SIGKILL);
  }

  /// The exit status, or minus the signal.
  int wait() {
    int status = 0;
    if (id_ <= 0 || ::waitpid(std::exchange(id_, 0), &status, 0) < 0) return 255;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

 private:
  pid_t id_;
};

}  // namespace srt::test
