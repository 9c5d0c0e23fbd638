#ifndef LINEAL_SCHEDULER_CORE_RETRAINING_H_
#define LINEAL_SCHEDULER_CORE_RETRAINING_H_

#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "scheduler/core/holds.h"

namespace lineal {

// Brings back lost checkpoints, by training their segments again with the values that they had.
//
// If that gives the same bytes, nothing else changes. If not, the result is stored as a segment
// that supersedes the old one for all that has yet to start. No decision is taken back, and what
// was already trained from the old one keeps it as its parent. Nothing here is stored but results.
class Retraining {
 public:
  // A committed segment, with the parent to train it from.
  using Orders = std::map<int64_t, v1::Segment>;

  Retraining(Database& db, int64_t study, Holds& holds) : db_(db), study_(study), holds_(holds) {}

  // Gives a segment whose parent is superseded the newest one. Returns whether it did.
  bool UpdateParent(v1::Segment& segment);

  // Replaces the orders by the next steps towards the checkpoints of the segments `lost`. Those
  // that are `running`, by their keys, stay. Returns those of `lost` that nothing leads to.
  std::set<int64_t> Plan(const std::set<int64_t>& lost, const std::map<int64_t, int64_t>& running);

  const Orders& orders() const { return orders_; }

  // Ends an order, given the segment as its attempt has scored it. Returns the one that counts now.
  // DATA_LOSS if the checkpoint has been damaged so often that this is of no use.
  absl::StatusOr<v1::Segment> Commit(int64_t attempt, v1::Segment scored);

  // Returns how often in a row it has failed now.
  int CountFailure(int64_t segment) { return ++failures_[segment]; }

  // For a segment whose trial no longer gets as far.
  void GiveUp(int64_t segment) { given_up_.insert(segment); }

  // Forgets the orders and what has gone wrong.
  void Reset();

 private:
  v1::Segment Newest(int64_t segment);

  Database& db_;
  const int64_t study_;
  Holds& holds_;
  Orders orders_;
  std::map<int64_t, int> failures_;
  std::set<int64_t> given_up_;
  std::map<std::pair<int, int64_t>, int> damages_;  // By trial and step.
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_RETRAINING_H_
