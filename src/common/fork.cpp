#include "common/fork.hpp"

#include <pthread.h>

namespace srt {
namespace {

// Guards read, and a fork writes. It goes first, so that a long prewarm cannot keep it waiting.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;

// NVRTC and the driver may themselves fork, from within a guard.
thread_local int guards = 0;

[[maybe_unused]] const int fork_handlers = ::pthread_atfork(
    [] {
      if (guards == 0) ::pthread_rwlock_wrlock(&gate);
    },
    [] {
      if (guards == 0) ::pthread_rwlock_unlock(&gate);
    },
    [] {
      if (guards == 0) gate = kOpenGate;
    });

}  // namespace

ForkGuard::ForkGuard() {
  if (guards++ == 0) ::pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0) ::pthread_rwlock_unlock(&gate);
}

}  // namespace srt
