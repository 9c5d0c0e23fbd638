// Tells ThreadSanitizer what the prebuilt Abseil's locks order, since it cannot see their atomics.
//
// These definitions take the place of the library's in the whole process, so gRPC's hand-overs
// between threads are seen too. absl::Notification and BlockingCounter are built on them.
#include <dlfcn.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

extern "C" {
void __tsan_acquire(const void* address);
void __tsan_release(const void* address);
void __tsan_ignore_thread_begin();
void __tsan_ignore_thread_end();
}

namespace {

using absl::synchronization_internal::KernelTimeout;

// The library's own definition of the calling function.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// While it lives, accesses are not checked. A mutex evaluates one thread's condition on another
// thread, under the lock but outside the edges below. An instrumented Abseil hides these too.
struct InsideMutex {
  InsideMutex() { __tsan_ignore_thread_begin(); }
  ~InsideMutex() { __tsan_ignore_thread_end(); }
};

template <typename Function, typename... Arguments>
auto Call(Function* function, Arguments... arguments) {
  const InsideMutex inside;
  return function(arguments...);
}

bool Acquired(const void* object, bool result = true) {
  __tsan_acquire(object);
  return result;
}

}  // namespace

void absl::Mutex::lock() {
  static const auto original = Original<void(Mutex*)>();
  Call(original, this);
  Acquired(this);
}

void absl::Mutex::lock_shared() {
  static const auto original = Original<void(Mutex*)>();
  Call(original, this);
  Acquired(this);
}

bool absl::Mutex::try_lock() {
  static const auto original = Original<bool(Mutex*)>();
  return Call(original, this) && Acquired(this);
}

void absl::Mutex::unlock() {
  static const auto original = Original<void(Mutex*)>();
  __tsan_release(this);
  Call(original, this);
}

void absl::Mutex::unlock_shared() {
  static const auto original = Original<void(Mutex*)>();
  __tsan_release(this);
  Call(original, this);
}

void absl::ReleasableMutexLock::Release() { std::exchange(mu_, nullptr)->unlock(); }

bool absl::Mutex::LockWhenCommon(const Condition& cond, KernelTimeout t, bool write) {
  static const auto original = Original<bool(Mutex*, const Condition*, KernelTimeout, bool)>();
  return Acquired(this, Call(original, this, &cond, t, write));
}

bool absl::Mutex::AwaitCommon(const Condition& cond, KernelTimeout t) {
  static const auto original = Original<bool(Mutex*, const Condition*, KernelTimeout)>();
  __tsan_release(this);
  return Acquired(this, Call(original, this, &cond, t));
}

bool absl::CondVar::WaitCommon(Mutex* mutex, KernelTimeout t) {
  static const auto original = Original<bool(CondVar*, Mutex*, KernelTimeout)>();
  __tsan_release(mutex);
  return Acquired(mutex, Call(original, this, mutex, t));
}

// A waiter that comes late takes no lock, and only reads this flag.
void absl::Notification::Notify() {
  static const auto original = Original<void(Notification*)>();
  __tsan_release(&notified_yet_);
  original(this);
}

void absl::Notification::WaitForNotification() const {
  WaitForNotificationWithTimeout(InfiniteDuration());
}

bool absl::Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  static const auto original = Original<bool(const Notification*, Duration)>();
  return original(this, timeout) && Acquired(&notified_yet_);
}
