#include "scheduler/core/failures.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace lineal {

bool LowerBatchSize(BatchLimits given, const v1::Failure& failure, v1::Study& study) {
  const bool training = failure.phase() == v1::Failure::PHASE_TRAIN;
  const int BatchLimits::* phase = training ? &BatchLimits::train : &BatchLimits::evaluate;
  const int size = failure.batch_size();
  if (failure.kind() != v1::Failure::KIND_OUT_OF_MEMORY || size < 2 ||
      (given.*phase > 0 && size > given.*phase) ||
      (!training && failure.phase() != v1::Failure::PHASE_EVALUATE)) {
    return false;
  }
  if (const int limit = LimitsOf(study).*phase; limit == 0 || size <= limit) {
    training ? study.set_max_micro_batch_size(size / 2) : study.set_max_eval_batch_size(size / 2);
    study.add_notes(absl::StrCat(training ? "Training" : "Evaluation", " ran out of memory with ",
                                 size, " examples a pass, and now takes at most ", size / 2,
                                 training ? ". The effective batch is the same." : "."));
  }
  return true;
}

std::string LeftOutHint(const v1::Code& code, const std::string& message) {
  if (!absl::StrContainsIgnoreCase(message, "no such file") &&
      !absl::StrContainsIgnoreCase(message, "not found")) {
    return "";
  }
  for (const std::string& path : code.left_out()) {
    if (!absl::StrContains(message, path)) continue;
    return absl::StrCat("\n", path, " is ignored, so the job's snapshot does not have it. ",
                        "Trials find the job's own folder in $LINEAL_JOB_DIR.");
  }
  return "";
}

}  // namespace lineal
