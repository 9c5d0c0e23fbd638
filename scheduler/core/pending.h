#ifndef LINEAL_SCHEDULER_CORE_PENDING_H_
#define LINEAL_SCHEDULER_CORE_PENDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "scheduler/core/holds.h"

namespace lineal {

// The segments of one study that wait: first until they may start from their parents' checkpoints,
// and then, in order, for a slot. The members of a group are admitted together.
class Pending {
 public:
  enum class End { kFront, kBack };

  void Add(const v1::Segment& segment, End end);

  // Takes note that a folder's copies have changed.
  void Notice(const std::string& digest);

  // Lets those through that may now start.
  void Admit(const Holds& holds);

  // Takes an admitted segment that starts from `parent`, if there is one.
  std::optional<int64_t> TakeChildOf(int64_t parent) { return TakeFrom(by_parent_, parent); }

  // Takes an admitted segment of `group`, if there is one.
  std::optional<int64_t> TakeMemberOf(int64_t group) { return TakeFrom(by_group_, group); }

  // Takes the first of those near the front that cost the least. One must be admitted.
  int64_t TakeNext(absl::FunctionRef<int(int64_t segment)> cost);

  size_t admitted() const { return queue_.size(); }
  bool any_held_back() const { return !held_back_.empty(); }

 private:
  struct Entry {
    int64_t segment;
    int64_t parent;
    int64_t group;
    int64_t place;
    std::string checkpoint;
  };
  // Pairs of a key, of which 0 is none, and a place in the queue.
  using Index = std::set<std::pair<int64_t, int64_t>>;

  std::optional<int64_t> TakeFrom(const Index& index, int64_t key);
  int64_t Take(int64_t place);

  // A unit is a segment, or a group with a minus sign.
  std::map<int64_t, std::vector<Entry>> held_back_;
  std::map<std::string, std::set<int64_t>> units_by_obstacle_;
  std::set<int64_t> units_to_check_;
  std::map<int64_t, Entry> queue_;
  Index by_parent_;
  Index by_group_;
  int64_t front_ = 0;
  int64_t back_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_PENDING_H_
