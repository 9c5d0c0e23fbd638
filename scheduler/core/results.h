// Turning what a trial reports at the end of a segment into scores.
#ifndef LINEAL_SCHEDULER_CORE_RESULTS_H_
#define LINEAL_SCHEDULER_CORE_RESULTS_H_

#include "common/metric_names.h"
#include "lineal/worker/v1/worker_service.pb.h"
#include "storage/database.h"

namespace lineal {

// Adds the result's metrics to the attempt's last step, and returns the segment as it is once
// committed. NOT_FOUND if the study's metric is missing; INVALID_ARGUMENT if the result is
// malformed.
absl::StatusOr<v1::Segment> ScoreResult(Database& db, const v1::StudySpec& spec, MetricNames& names,
                                        int64_t attempt, v1::Segment segment,
                                        const worker::v1::Result& result);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_RESULTS_H_
