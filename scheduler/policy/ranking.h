// Comparing trials.
#ifndef LINEAL_SCHEDULER_POLICY_RANKING_H_
#define LINEAL_SCHEDULER_POLICY_RANKING_H_

#include <map>

#include "scheduler/policy/policy.h"

namespace lineal {

// Whether `a` beats `b` under the spec's mode. A score that is not finite beats nothing and loses
// to every other.
bool Beats(const v1::StudySpec& spec, double a, double b);

// The score that ranks a committed segment: that of its averaged weights, if it has them.
double RankingScore(const v1::Segment& segment);

// Committed segments with the better ones first, and equal ones in the order of their trials.
// Places count from 0.
class Ranking {
 public:
  Ranking(const Search& search, const Round& round);

  // Only the segments that end at `end_step` and whose runs go on.
  Ranking(const Search& search, const Round& round, int64_t end_step);

  int size() const { return static_cast<int>(segments_.size()); }
  const v1::Segment& operator[](int place) const { return *segments_[place]; }
  int PlaceOf(int trial) const { return places_.at(trial); }

  // How many have a finite score. They come first.
  int finite() const { return finite_; }

  // The size of the top quantile, and at least 1. Only these checkpoints are sure to be kept once
  // their trials have moved on.
  int leaders() const { return leaders_; }

  v1::Decision::Place Place(int place) const;

  // The start of a decision about the trial at `place`. It stops, unless it is given a segment.
  v1::Decision About(int place) const;

 private:
  void Sort(const Search& search);

  Segments segments_;
  std::map<int, int> places_;
  int finite_ = 0;
  int leaders_ = 1;
};

// Calls `visit` for each step at which trials wait, with all that have reached it and the places of
// the waiting ones.
void ForEachBoundary(
    const Search& search, const Snapshot& snapshot,
    absl::FunctionRef<void(const Ranking& ranking, const std::vector<int>& waiting)> visit);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_RANKING_H_
