#ifndef LINEAL_COMMON_TIMELINE_H_
#define LINEAL_COMMON_TIMELINE_H_

#include <cstdint>
#include <string_view>

#include "common/params.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

// "steps" or "epochs": what a study counts in, and the name of its length where that is searched.
std::string_view UnitOf(const v1::StudySpec& spec);

// Turns a study's unit into steps.
class Timeline {
 public:
  // `steps_per_epoch` is 0 until a trial has reported it.
  Timeline(const v1::StudySpec& spec, int64_t steps_per_epoch, v1::Extension extension = {});

  // False while a study in epochs waits for the steps per epoch. Until then every step is 0.
  bool measured() const { return steps_per_unit_ > 0; }

  // The first step by which `position` is reached.
  int64_t Step(double position) const;

  // The length of the run of a trial with these values: as submitted, as it is now, and in steps.
  double SubmittedLength(const Params& params) const;
  double Length(const Params& params) const;
  int64_t TotalSteps(const Params& params) const { return Step(Length(params)); }

  // The longest length as it was submitted, which is the unit of compute.
  double full_run() const { return full_run_; }
  int64_t FullRunSteps() const { return Step(full_run_); }
  // The longest length as it is now.
  double longest() const { return std::max(full_run_, extension_.to()); }

  // The first boundary between intervals after `step`.
  int64_t NextBoundary(int64_t step) const;

  // The first boundary at or after `step`.
  int64_t BoundaryFrom(int64_t step) const { return NextBoundary(std::max<int64_t>(step - 1, 0)); }

  // The spec's, or else about a tenth of a full run.
  double interval() const { return interval_; }

 private:
  std::string_view unit_;
  double full_run_;
  v1::Extension extension_;
  double interval_;
  double steps_per_unit_;
};

}  // namespace lineal

#endif  // LINEAL_COMMON_TIMELINE_H_
