#include "exit.hpp"

#include <Python.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <thread>

namespace srt::python {
namespace {

std::atomic<std::thread::id> exiting_thread;
std::atomic<bool> exited;
std::atomic<int> delays;
std::terminate_handler earlier_handler = nullptr;

[[maybe_unused]] const int fork_handler = ::pthread_atfork(nullptr, nullptr, [] { delays = 0; });

void sleep_if_ended() {
  const std::thread::id exiting = exiting_thread;
  if (exiting == std::thread::id() || exiting == std::this_thread::get_id()) return;
  while (Py_IsInitialized() == 0) ::pause();
}

}  // namespace

void prepare_for_exit() {
  exiting_thread = std::this_thread::get_id();
  // This also covers the array library's calls that a call of ours makes, such as an allocation.
  earlier_handler = std::set_terminate([] {
    sleep_if_ended();
    earlier_handler();
  });
  Py_AtExit([] {
    exited = true;
    while (delays != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

bool has_exited() { return exited; }

SleepsIfEnded::~SleepsIfEnded() { sleep_if_ended(); }

DelaysExit::DelaysExit() {
  ++delays;
  while (exited) {  // Too late: the wait may be over.
    --delays;
    ::pause();
    ++delays;
  }
}

DelaysExit::~DelaysExit() { --delays; }

}  // namespace srt::python
