#ifndef LINEAL_COMMON_TIMELINE_H_
#define LINEAL_COMMON_TIMELINE_H_

#include <cstdint>
#include <string_view>

#include "common/params.h"
#include "lineal/v1/spec.pb.h"

namespace lineal {

// "steps" or "epochs": what a study counts in, and the name of its length where that is searched.
std::string_view UnitOf(const v1::StudySpec& spec);

// Turns a study's unit into steps.
class Timeline {
 public:
  // `spec` is normalized. `steps_per_epoch` is 0 until a trial has reported it.
  Timeline(const v1::StudySpec& spec, int64_t steps_per_epoch);

  // False while a study in epochs waits for the steps per epoch. Until then every step is 0.
  bool measured() const { return steps_per_unit_ > 0; }

  // The first step by which `position` is reached.
  int64_t Step(double position) const;

  // The length of the run of a trial with these values.
  int64_t TotalSteps(const Params& params) const;

  // The first boundary between intervals after `step`.
  int64_t NextBoundary(int64_t step) const;

  double interval_steps() const { return interval_ * steps_per_unit_; }

 private:
  std::string_view unit_;
  double length_;
  double interval_;
  double steps_per_unit_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_TIMELINE_H_
