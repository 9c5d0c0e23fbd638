// A worker's state, as it is told to the worker and as it is stored.
#ifndef LINEAL_SCHEDULER_CORE_PLANS_H_
#define LINEAL_SCHEDULER_CORE_PLANS_H_

#include "scheduler/core/study_run.h"
#include "scheduler/core/worker_state.h"

namespace lineal {

// Takes note of the jobs that it names.
worker::v1::Plan MakePlan(int64_t id, Workers& workers, const Studies& studies,
                          const Copies& copies);

worker::v1::Session ToSession(WorkerState& worker);

// The slots lack their resources.
WorkerState FromSession(const worker::v1::Session& session, absl::Time now);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_PLANS_H_
