#ifndef LINEAL_SCHEDULER_CORE_PENDING_H_
#define LINEAL_SCHEDULER_CORE_PENDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

// The trials of one study that wait for a slot: in order, by their parents, and by their groups.
class Pending {
 public:
  enum class End { kFront, kBack };

  void Add(const v1::Segment& segment, End end) {
    const int64_t place = end == End::kFront ? --front_ : ++back_;
    queue_[place] = {segment.trial(), segment.parent(), segment.group()};
    by_parent_.emplace(segment.parent(), place);
    by_group_.emplace(segment.group(), place);
  }

  // Takes a trial that starts from `parent`, if one waits.
  std::optional<int> TakeChildOf(int64_t parent) { return TakeFrom(by_parent_, parent); }

  // Takes a trial of `group`, if one waits.
  std::optional<int> TakeMemberOf(int64_t group) { return TakeFrom(by_group_, group); }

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
    int64_t group;
  };
  // Pairs of a key, of which 0 is none, and a place in the queue.
  using Index = std::set<std::pair<int64_t, int64_t>>;

  std::optional<int> TakeFrom(const Index& index, int64_t key) {
    const auto found = index.lower_bound({key, front_});
    if (key == 0 || found == index.end() || found->first != key) return std::nullopt;
    return Take(found->second);
  }

  int Take(int64_t place) {
    const Entry entry = queue_.extract(place).mapped();
    by_parent_.erase({entry.parent, place});
    by_group_.erase({entry.group, place});
    return entry.trial;
  }

  std::map<int64_t, Entry> queue_;
  Index by_parent_;
  Index by_group_;
  int64_t front_ = 0;
  int64_t back_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_PENDING_H_
