#include "common/timeline.h"

#include <cmath>

namespace lineal {

std::string_view UnitOf(const v1::StudySpec& spec) {
  return spec.has_epochs() || spec.space().contains("epochs") ? "epochs" : "steps";
}

Timeline::Timeline(const v1::StudySpec& spec, int64_t steps_per_epoch)
    : unit_(UnitOf(spec)),
      length_(spec.has_epochs() ? spec.epochs() : static_cast<double>(spec.steps())),
      interval_(spec.perturbation_interval()),
      steps_per_unit_(unit_ == "epochs" ? static_cast<double>(steps_per_epoch) : 1) {}

int64_t Timeline::Step(double position) const {
  // 0.1 x 3 epochs of 10 steps is step 3, though the product is a little more.
  return static_cast<int64_t>(std::ceil(position * steps_per_unit_ * (1 - 1e-14)));
}

int64_t Timeline::TotalSteps(const Params& params) const {
  const auto searched = params.find(unit_);
  return Step(searched == params.end() ? length_ : ToDouble(searched->second));
}

int64_t Timeline::NextBoundary(int64_t step) const {
  if (!measured()) return 0;
  if (interval_steps() <= 1) return step + 1;
  double intervals = std::floor(static_cast<double>(step) / interval_steps());
  while (Step(intervals * interval_) <= step) ++intervals;
  return Step(intervals * interval_);
}

}  // namespace lineal
