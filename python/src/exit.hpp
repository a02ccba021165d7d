// Lets the process exit cleanly while daemon threads are inside the extension.
//
// Before 3.14, Python ends such a thread with pthread_exit when it next wants the GIL. That unwinds
// through C++ frames, and aborts at the first that may not throw. The thread sleeps instead.
#pragma once

namespace srt::python {

/// Called by `atexit`, on the thread that goes on to finalize the interpreter.
void prepare_for_exit();

/// Whether the interpreter has gone, so that no more work should be started.
bool has_exited();

/// Lives in a frame that calls Python, and stops the unwinding of a thread that Python ends there.
struct SleepsIfEnded {
  SleepsIfEnded() = default;
  SleepsIfEnded(const SleepsIfEnded&) = delete;
  SleepsIfEnded& operator=(const SleepsIfEnded&) = delete;
  ~SleepsIfEnded();
};

/// The process does not exit while one lives, since that would destroy NVRTC's state under a
/// compile. Its owner must not wait for the GIL meanwhile.
struct DelaysExit {
  DelaysExit();
  DelaysExit(const DelaysExit&) = delete;
  DelaysExit& operator=(const DelaysExit&) = delete;
  ~DelaysExit();
};

}  // namespace srt::python
