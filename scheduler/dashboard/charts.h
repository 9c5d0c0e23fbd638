// Histories as the JSON of a chart, which is under a megabyte however long they are.
#ifndef LINEAL_SCHEDULER_DASHBOARD_CHARTS_H_
#define LINEAL_SCHEDULER_DASHBOARD_CHARTS_H_

#include <string>
#include <vector>

#include "storage/history.h"

namespace lineal {

// A curve for each metric of each history, which cuts the request's steps into at most
// `max_stretches` stretches, and again at each exploit. A history that lacks the metric has none.
// Each request has both its bounds.
absl::StatusOr<std::string> CurvesJson(Sqlite& db, const StudyRecord& record,
                                       const std::vector<v1::ReadHistoryRequest>& histories,
                                       int max_stretches, bool live);

// The histograms of the request's one metric.
absl::StatusOr<std::string> HistogramsJson(Sqlite& db, v1::ReadHistoryRequest history, bool live);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_CHARTS_H_
