// A search algorithm is a pure function: a snapshot in, decisions out.
#ifndef LINEAL_SCHEDULER_POLICY_POLICY_H_
#define LINEAL_SCHEDULER_POLICY_POLICY_H_

#include <optional>
#include <string>
#include <vector>

#include "common/space.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

struct Search {
  const v1::StudySpec& spec;
  const Space& space;
  const Timeline& timeline;
};

// What becomes of one trial.
struct Decision {
  int trial = 0;
  // Its next segment, without an id. With none, the trial is given up.
  std::optional<v1::Segment> next;
};

class Policy {
 public:
  virtual ~Policy() = default;

  // The first segment of each trial, in the order of the trials.
  virtual std::vector<v1::Segment> Start(const Search& search) const = 0;

  // Called when no segment is open, with the newest segment of every trial that has not been given
  // up, in the order of the trials. If it decides nothing, the study is over.
  virtual std::vector<Decision> Decide(const Search& search,
                                       const std::vector<const v1::Segment*>& newest) const = 0;
};

// `algorithm` is that of a normalized spec.
const Policy& PolicyFor(const std::string& algorithm);

// Whether `a` beats `b` under the spec's mode. A score that is not finite beats nothing and loses
// to every other.
bool Beats(const v1::StudySpec& spec, double a, double b);

// The score that ranks a committed segment: that of its averaged weights, if it has them.
double RankingScore(const v1::Segment& segment);

// Whether a committed segment is the end of its run.
bool IsLast(const v1::Segment& segment);

// A segment of `trial` that trains up to the next boundary, from `parent` or from nothing.
v1::Segment NewSegment(const Search& search, int trial, const v1::Segment* parent, Params params);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_POLICY_H_
