// Commits the fault that its argument names, to show that a sanitized build catches it. With
// "none" it does the same work correctly, through each of Abseil's means of ordering threads.
#include <climits>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

namespace {

int CountOnTwoThreads(bool same_mutex) {
  absl::Mutex mutex, other;
  int count = 0;
  std::jthread thread([&] {
    const absl::MutexLock lock(same_mutex ? mutex : other);
    ++count;
  });
  const absl::MutexLock lock(mutex);
  return ++count;
}

int HandOver() {
  absl::Mutex mutex;
  absl::Notification written;
  bool asked = false;
  int value = 0;
  const std::jthread thread([&] {
    const absl::MutexLock lock(mutex, absl::Condition(&asked));
    ++value;
    written.Notify();
  });
  {
    const absl::MutexLock lock(mutex);
    asked = true;
    value = 1;
  }
  written.WaitForNotification();
  return value;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view fault = argv[argc - 1];
  absl::flat_hash_map<int, int> table;
  for (int i = 0; i < 100; ++i) table[i] = i;
  const std::vector<int> numbers(table.size());
  volatile int sum = CountOnTwoThreads(fault != "race") + HandOver();
  sum = sum + *(numbers.data() + (fault == "overread" ? numbers.size() : 0));
  sum = sum + (fault == "overflow" ? INT_MAX : 0);
  if (fault == "leak") std::jthread([&] { sum = *new volatile int(0); }).join();
}
