// Each function says why a study should finish now, or nothing. None does before there is a score.
#ifndef LINEAL_SCHEDULER_CORE_STOP_RULES_H_
#define LINEAL_SCHEDULER_CORE_STOP_RULES_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "common/spec.h"
#include "common/text.h"
#include "scheduler/policy/ranking.h"

namespace lineal {

inline bool MayStopEarly(const v1::Study& study) {
  return study.has_best() && !study.stop_rules_lifted();
}

inline bool ReachedTarget(const v1::Study& study) {
  const v1::StopRules& stop = study.spec().stop();
  return MayStopEarly(study) && stop.has_score() &&
         !Beats(study.spec(), stop.score(), study.best().score());
}

// `step` is one that every trial which goes on has reached.
inline std::string StopByScore(const v1::Study& study, const Timeline& timeline, int64_t step) {
  const v1::StopRules& stop = study.spec().stop();
  if (!MayStopEarly(study)) return "";
  if (ReachedTarget(study)) {
    return absl::StrCat("It reached the target of ", ExactText(stop.score()), ".");
  }
  if (stop.has_plateau() && step - study.best().step() >= timeline.Step(stop.plateau())) {
    return absl::StrCat("The best score did not improve from step ", study.best().step(),
                        " to step ", step, ".");
  }
  return "";
}

inline std::string StopByTime(const v1::Study& study) {
  const std::string& limit = study.spec().stop().wall_time();
  if (!MayStopEarly(study) || absl::Seconds(study.active_seconds()) < ToDuration(limit)) return "";
  return absl::StrCat("It used up its wall time of ", limit, ".");
}

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_STOP_RULES_H_
