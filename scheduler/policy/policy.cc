#include "scheduler/policy/policy.h"

#include <cmath>
#include <map>

#include "scheduler/policy/pbt.h"

namespace lineal {

const Policy& PolicyFor(const std::string& algorithm) {
  static const auto& policies = *new std::map<std::string, const Policy*>{
      {"pbt", new Pbt},
  };
  return *policies.at(algorithm);
}

bool Beats(const v1::StudySpec& spec, double a, double b) {
  if (!std::isfinite(a) || !std::isfinite(b)) return std::isfinite(a);
  return spec.mode() == "min" ? a < b : a > b;
}

double RankingScore(const v1::Segment& segment) { return segment.candidates().rbegin()->score(); }

bool IsLast(const v1::Segment& segment) {
  return segment.stopped_early() || segment.end_step() >= segment.total_steps();
}

v1::Segment NewSegment(const Search& search, int trial, const v1::Segment* parent, Params params) {
  v1::Segment segment;
  segment.set_trial(trial);
  segment.set_state(v1::Segment::STATE_OPEN);
  if (parent == nullptr) {
    // Fits every library's seed.
    segment.set_seed(Random({search.spec.seed(), trial}).Below(int64_t{1} << 31));
  } else {
    segment.set_seed(parent->seed());
    segment.set_parent(parent->id());
    segment.set_parent_trial(parent->trial());
    segment.set_parent_checkpoint(parent->candidates(0).checkpoint());
    segment.set_start_step(parent->end_step());
  }
  segment.set_total_steps(search.timeline.TotalSteps(params));
  segment.set_end_step(
      std::min(search.timeline.NextBoundary(segment.start_step()), segment.total_steps()));
  *segment.mutable_params() = std::move(params);
  return segment;
}

}  // namespace lineal
