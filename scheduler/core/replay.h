#ifndef LINEAL_SCHEDULER_CORE_REPLAY_H_
#define LINEAL_SCHEDULER_CORE_REPLAY_H_

#include "lineal/v1/study_service.pb.h"
#include "storage/sqlite.h"

namespace lineal {

// The spec, code and schedule of the study that trains another's best lineage again.
absl::StatusOr<v1::Study> PlanReplay(Sqlite& db, const v1::ReplayStudyRequest& request);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_REPLAY_H_
