#ifndef LINEAL_SCHEDULER_CORE_PENDING_H_
#define LINEAL_SCHEDULER_CORE_PENDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"

namespace lineal {

// The trials of one study that wait for a slot, in order, and by the parent that they need.
class Pending {
 public:
  enum class End { kFront, kBack };

  void Add(int trial, int64_t parent, End end) {
    const int64_t place = end == End::kFront ? --front_ : ++back_;
    queue_[place] = {trial, parent};
    by_parent_.emplace(parent, place);
  }

  // Takes a trial that starts from `parent`, if one waits.
  std::optional<int> TakeChildOf(int64_t parent) {
    const auto child = by_parent_.lower_bound({parent, front_});
    if (parent == 0 || child == by_parent_.end() || child->first != parent) return std::nullopt;
    return Take(child->second);
  }

  // Takes a preferred trial from near the front, or else the first. One must be waiting.
  int TakeNext(absl::FunctionRef<bool(int trial)> preferred) {
    int looked = 0;
    for (const auto& [place, entry] : queue_) {
      if (preferred(entry.trial)) return Take(place);
      if (++looked == kLookahead) break;
    }
    return Take(queue_.begin()->first);
  }

  size_t size() const { return queue_.size(); }

 private:
  static constexpr int kLookahead = 64;

  struct Entry {
    int trial;
    int64_t parent;
  };

  int Take(int64_t place) {
    const Entry entry = queue_.extract(place).mapped();
    by_parent_.erase({entry.parent, place});
    return entry.trial;
  }

  std::map<int64_t, Entry> queue_;
  std::set<std::pair<int64_t, int64_t>> by_parent_;
  int64_t front_ = 0;
  int64_t back_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_PENDING_H_
