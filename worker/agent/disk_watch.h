#ifndef LINEAL_WORKER_AGENT_DISK_WATCH_H_
#define LINEAL_WORKER_AGENT_DISK_WATCH_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/time/time.h"

namespace lineal {

// Tells a full disk from a trial's own fault, and says when to try again.
class DiskWatch {
 public:
  static constexpr absl::Duration kPoll = absl::Milliseconds(250);

  // `free_bytes` is measured before the failed attempt's files are deleted.
  static bool Explains(std::string_view failure, uintmax_t free_bytes) {
    const bool says_so = absl::StrContains(failure, "No space left on device") ||
                         absl::StrContains(failure, "Disk quota exceeded");
    // PyTorch's data loaders say the same of shared memory, which waiting does not enlarge.
    const bool shared_memory =
        absl::StrContains(failure, "</torch_") || absl::StrContains(failure, "/dev/shm");
    return free_bytes < kLittleBytes || (says_so && !shared_memory);
  }

  void NoteFull(absl::Time now) {
    if (!full_) patience_ = std::clamp(2 * patience_, kFirstPatience, absl::Hours(1));
    full_ = true;
    since_ = now;
    free_bytes_ = UINTMAX_MAX;
  }

  // A checkpoint has been written whole.
  void NoteSuccess() { patience_ = {}; }

  bool full() const { return full_; }

  // It is worth a try once there is more room than was left after the clean-up. A quota shows in no
  // such figure, so there is also one from time to time.
  void Look(uintmax_t free_bytes, absl::Time now) {
    if (!full_ || now - since_ < kCleanUpPeriod) return;
    free_bytes_ = std::min(free_bytes_, free_bytes);
    const uintmax_t enough = std::max(kLittleBytes, free_bytes_ / 8);
    full_ = free_bytes - free_bytes_ < enough && now - since_ < patience_;
  }

 private:
  static constexpr uintmax_t kLittleBytes = 1 << 20;
  static constexpr absl::Duration kCleanUpPeriod = absl::Milliseconds(500);
  static constexpr absl::Duration kFirstPatience = absl::Seconds(5);

  bool full_ = false;
  absl::Time since_;
  absl::Duration patience_;
  uintmax_t free_bytes_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_DISK_WATCH_H_
