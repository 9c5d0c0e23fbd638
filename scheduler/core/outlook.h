// What users are told about the workers, and about why a study waits.
#ifndef LINEAL_SCHEDULER_CORE_OUTLOOK_H_
#define LINEAL_SCHEDULER_CORE_OUTLOOK_H_

#include <string>

#include "scheduler/core/study_run.h"
#include "scheduler/core/worker_state.h"

namespace lineal {

// For a running study.
std::string WaitingFor(const StudyRun& run, const Workers& workers);

// Which full disk keeps the study from going on; empty if none does.
std::string LackOfRoom(const StudyRun& run, const Workers& workers);

v1::ListWorkersResponse DescribeWorkers(const Workers& workers, const Studies& studies,
                                        absl::Time now);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_OUTLOOK_H_
