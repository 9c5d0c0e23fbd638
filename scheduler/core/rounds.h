#ifndef LINEAL_SCHEDULER_CORE_ROUNDS_H_
#define LINEAL_SCHEDULER_CORE_ROUNDS_H_

#include <map>
#include <set>
#include <string>

#include "scheduler/policy/policy.h"
#include "storage/database.h"

namespace lineal {

// The committed segments that a policy gets to see. `front` is the earliest start of the newest
// segments of the trials that may go on. Which rounds are kept depends on that alone, so a restart
// changes no decision.
class Rounds {
 public:
  void Load(Database& db, int64_t study, int64_t front);
  void Add(const v1::Segment& segment) { rounds_[segment.start_step()][segment.trial()] = segment; }
  // Takes the place of the segment that it supersedes, if that is here.
  void Replace(const v1::Segment& segment) {
    if (rounds_.contains(segment.start_step())) Add(segment);
  }
  void Prune(int64_t front);

  // Adds the checkpoints from which a trial may yet be started, after a comparison or a failure.
  void AddDonors(const Search& search, int64_t front, std::set<std::string>& needed) const;

  const std::map<int64_t, Round>& all() const { return rounds_; }

 private:
  std::map<int64_t, Round> rounds_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_ROUNDS_H_
