#ifndef LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_
#define LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_

#include <functional>
#include <string>

#include "common/home.h"
#include "lineal/v1/study_service.pb.h"
#include "scheduler/dashboard/http_server.h"

namespace lineal {

// What the dashboard shows. A scheduler may come and go in the folder.
struct DashboardSource {
  Home home;
  std::function<absl::StatusOr<v1::ListWorkersResponse>()> list_workers;
};

// The JSON of /api/NAME. web/src/api.ts has its types.
absl::StatusOr<std::string> Answer(const DashboardSource& source, const std::string& name,
                                   const QueryString& query);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_ANSWERS_H_
