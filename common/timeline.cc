#include "common/timeline.h"

#include <cmath>

#include "common/dimension.h"

namespace lineal {
namespace {

double FullRun(const v1::StudySpec& spec) {
  const auto searched = spec.space().find(UnitOf(spec));
  if (searched == spec.space().end()) {
    return std::max(spec.epochs(), static_cast<double>(spec.steps()));
  }
  return Dimension::Create(searched->first, searched->second).value_or(Dimension()).high();
}

}  // namespace

std::string_view UnitOf(const v1::StudySpec& spec) {
  return spec.has_epochs() || spec.space().contains("epochs") ? "epochs" : "steps";
}

Timeline::Timeline(const v1::StudySpec& spec, int64_t steps_per_epoch, v1::Extension extension)
    : unit_(UnitOf(spec)),
      full_run_(FullRun(spec)),
      extension_(std::move(extension)),
      interval_(spec.has_perturbation_interval()     ? spec.perturbation_interval()
                : unit_ == "steps" || full_run_ >= 4 ? std::ceil(full_run_ / 10)
                                                     : full_run_ / 8),
      steps_per_unit_(unit_ == "epochs" ? static_cast<double>(steps_per_epoch) : 1) {}

int64_t Timeline::Step(double position) const {
  // 0.1 x 3 epochs of 10 steps is step 3, though the product is a little more.
  return static_cast<int64_t>(std::ceil(position * steps_per_unit_ * (1 - 1e-14)));
}

double Timeline::SubmittedLength(const Params& params) const {
  const auto searched = params.find(unit_);
  return searched == params.end() ? full_run_ : ToDouble(searched->second);
}

double Timeline::Length(const Params& params) const {
  const double length = SubmittedLength(params);
  return length >= extension_.from() ? std::max(length, extension_.to()) : length;
}

int64_t Timeline::NextBoundary(int64_t step) const {
  if (!measured()) return 0;
  const double interval_steps = interval_ * steps_per_unit_;
  if (interval_steps <= 1) return step + 1;
  double intervals = std::floor(static_cast<double>(step) / interval_steps);
  while (Step(intervals * interval_) <= step) ++intervals;
  return Step(intervals * interval_);
}

}  // namespace lineal
