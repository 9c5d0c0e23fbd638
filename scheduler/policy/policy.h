// A search algorithm is a pure function: a snapshot in, decisions out.
#ifndef LINEAL_SCHEDULER_POLICY_POLICY_H_
#define LINEAL_SCHEDULER_POLICY_POLICY_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/random.h"
#include "common/space.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

struct Search {
  // Where a segment's run ends as things stand, which an extension may have changed.
  int64_t LastStep(const v1::Segment& segment) const {
    return replay.stages().empty() ? timeline.TotalSteps(segment.params())
                                   : replay.stages().rbegin()->end_step();
  }

  // Whether a committed segment is the end of its run.
  bool IsLast(const v1::Segment& segment) const {
    return segment.stopped_early() || segment.end_step() >= LastStep(segment);
  }

  // Whether a trial is the baseline that is never replaced or stopped.
  bool IsKept(int trial) const { return trial == 0 && spec.baseline().keep(); }

  // The full runs that the trials may use, beside a kept baseline.
  int Budget() const { return spec.population() - spec.baseline().keep(); }

  // One stream for each decision, so that no decision depends on another.
  Random RandomFor(int trial, int64_t step, int purpose = 0) const {
    return Random({spec.seed(), trial, step, purpose});
  }

  const v1::StudySpec& spec;
  const Space& space;
  const Timeline& timeline;
  const v1::Schedule& replay = v1::Schedule::default_instance();
};

using Segments = std::vector<const v1::Segment*>;

// The committed segments that start at one step, by trial.
using Round = std::map<int, v1::Segment>;

struct Snapshot {
  // Or what has superseded it. Null if it has none, or if that is too old to be in `rounds`.
  const v1::Segment* ParentOf(const v1::Segment& segment) const;

  // The newest segments of the trials that are to be decided on, in the order of the trials.
  Segments waiting;
  // By their start: every round that a trial has yet to leave, and the recent ones before those.
  const std::map<int64_t, Round>& rounds;
  // The trials that have a segment open or failed, by its start. Only an asynchronous study is
  // decided on while it has any.
  std::map<int64_t, int> unfinished;
};

// What becomes of one trial.
struct Move {
  v1::Decision decision;
  // Its next segment, without an id. With none, the trial ends.
  std::optional<v1::Segment> next;
};

class Policy {
 public:
  virtual ~Policy() = default;

  // Whether it changes the values of a lineage. If not, a trial that keeps failing is given up.
  virtual bool Mutates() const { return false; }

  // A move for each trial, in their order. There are at least as many as the spec's population.
  std::vector<Move> Start(const Search& search) const;

  // For trials whose newest segments are committed, and not their last. A trial without a move goes
  // on waiting, which it may only while others are unfinished.
  virtual std::vector<Move> Decide(const Search& search, const Snapshot& snapshot) const = 0;

  // For trials whose newest segments are out of retries. There is no move for one whose range no
  // trial has got through.
  std::vector<Move> Recover(const Search& search, const Snapshot& snapshot) const;

 protected:
  // The starting values of the trials beside a kept baseline. By default, one draw for each run of
  // the budget. A baseline that is not kept takes the place of the last.
  virtual std::vector<Params> Draw(const Search& search) const;

  static std::vector<Params> DrawAtRandom(const Search& search, int count);

  // Sets the steps that a new segment ends at and belongs to, given its start and its values. By
  // default it ends at the timeline's next boundary.
  virtual void Span(const Search& search, v1::Segment& segment) const;

  // Values with which to try a failed range again after `step`, given some that got through it.
  virtual Params Retry(const Search& /*search*/, const Params& working, int64_t /*step*/,
                       Random& /*random*/) const {
    return working;
  }

  // Ends a move with a segment that goes on from `parent`, which is the trial's own newest or a
  // donor's, with these values.
  Move Follow(const Search& search, v1::Decision decision, const v1::Segment& parent,
              Params params) const;
};

// `algorithm` is that of a stored study.
const Policy& PolicyFor(const std::string& algorithm);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_POLICY_H_
