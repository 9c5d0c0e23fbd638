// The algorithms by name, with the two that compare nothing.
#include <algorithm>
#include <map>

#include "scheduler/policy/funnel.h"
#include "scheduler/policy/halving.h"
#include "scheduler/policy/pb2.h"
#include "scheduler/policy/pbt.h"

namespace lineal {
namespace {

// Random search: every trial trains to its end with the values that it drew.
class Independent : public Policy {
 public:
  std::vector<Move> Decide(const Search& search, const Snapshot& snapshot) const override {
    std::vector<Move> moves;
    for (const v1::Segment* own : snapshot.waiting) {
      v1::Decision decision;
      decision.set_trial(own->trial());
      decision.set_step(own->end_step());
      moves.push_back(Follow(search, std::move(decision), *own, NextValues(search, *own)));
    }
    return moves;
  }

 protected:
  virtual const Params& NextValues(const Search&, const v1::Segment& own) const {
    return own.params();
  }
};

// One trial that goes through the stages of a schedule.
class Replay : public Independent {
 protected:
  std::vector<Params> Draw(const Search& search) const override {
    return {StageAfter(search, 0).params()};
  }

  void Span(const Search& search, v1::Segment& segment) const override {
    const v1::Schedule::Stage& stage = StageAfter(search, segment.start_step());
    segment.set_seed(search.replay.seed());
    segment.set_end_step(stage.end_step());
    segment.set_total_steps(stage.total_steps());
  }

  const Params& NextValues(const Search& search, const v1::Segment& own) const override {
    return StageAfter(search, own.end_step()).params();
  }

 private:
  static const v1::Schedule::Stage& StageAfter(const Search& search, int64_t step) {
    return *std::ranges::upper_bound(search.replay.stages(), step, {},
                                     &v1::Schedule::Stage::end_step);
  }
};

}  // namespace

const Policy& PolicyFor(const std::string& algorithm) {
  static const auto& policies = *new std::map<std::string, const Policy*>{
      {"asha", new Halving}, {"funnel", new Funnel},      {"pb2", new Pb2},
      {"pbt", new Pbt},      {"random", new Independent}, {"replay", new Replay},
  };
  return *policies.at(algorithm);
}

}  // namespace lineal
