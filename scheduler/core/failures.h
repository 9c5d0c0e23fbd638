// What a study learns from a failed attempt.
#ifndef LINEAL_SCHEDULER_CORE_FAILURES_H_
#define LINEAL_SCHEDULER_CORE_FAILURES_H_

#include <string>

#include "lineal/v1/study.pb.h"

namespace lineal {

// The most examples per forward pass; 0 is no limit.
struct BatchLimits {
  int train = 0;
  int evaluate = 0;
};

inline BatchLimits LimitsOf(const v1::Study& study) {
  return {study.max_micro_batch_size(), study.max_eval_batch_size()};
}

// After an attempt under the limits `given` ran out of memory, halves the study's limit for that
// phase. Returns whether the next attempt will have a smaller batch than the one that failed.
bool LowerBatchSize(BatchLimits given, const v1::Failure& failure, v1::Study& study);

// A line to append to `message` if it names a file that the snapshot lacks, which is hard to guess.
std::string LeftOutHint(const v1::Code& code, const std::string& message);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_FAILURES_H_
