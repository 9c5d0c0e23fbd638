#ifndef LINEAL_WORKER_AGENT_MEMORY_WATCH_H_
#define LINEAL_WORKER_AGENT_MEMORY_WATCH_H_

#include <algorithm>
#include <cstdint>

namespace lineal {

// Tells a process that leaks from one that has settled, or that grew once.
class MemoryWatch {
 public:
  // Takes the memory after each segment, and returns whether it keeps growing.
  bool KeepsGrowing(int64_t bytes) {
    if (baseline_ == 0) baseline_ = peak_ = bytes;
    if (bytes < peak_ + kRiseBytes) return false;
    peak_ = bytes;
    return ++rises_ >= kRises && bytes - baseline_ > std::max(kSlackBytes, baseline_ / 2);
  }

 private:
  static constexpr int64_t kRiseBytes = int64_t{16} << 20;
  static constexpr int64_t kSlackBytes = int64_t{256} << 20;
  static constexpr int kRises = 4;

  int64_t baseline_ = 0;
  int64_t peak_ = 0;
  int rises_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_MEMORY_WATCH_H_
