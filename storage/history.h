#ifndef LINEAL_STORAGE_HISTORY_H_
#define LINEAL_STORAGE_HISTORY_H_

#include "absl/functional/function_ref.h"
#include "lineal/v1/study_service.pb.h"
#include "storage/queries.h"

namespace lineal {

// An error ends the reading.
using HistorySink = absl::FunctionRef<absl::Status(const v1::ReadHistoryResponse&)>;

// Answers StudyService.ReadHistory. Without `live`, running attempts are left out, as they must be
// when no scheduler will commit them. No transaction is open while `sink` runs.
absl::Status ReadHistory(Sqlite& db, const v1::ReadHistoryRequest& request, bool live,
                         HistorySink sink);

// The functions below leave errors in the connection's status.

// Takes a running attempt out of the trial, as when no scheduler will commit it.
void RewindTrial(Sqlite& db, int64_t study, v1::Trial& trial);

// All that the study has, in the order of their making. So a parent comes before its children.
std::vector<v1::Segment> ReadSegments(Sqlite& db, int64_t study);

absl::StatusOr<v1::Segment> FindSegment(Sqlite& db, int64_t study, int64_t id);

// The end of what was printed in all attempts at the segment, and whether that is all of it.
std::pair<std::string, bool> ReadSegmentLog(Sqlite& db, int64_t segment, size_t max_bytes);

// The metrics of all the study's trials, by name.
std::vector<SeriesInfo> ListMetrics(Sqlite& db, int64_t study);

// NOT_FOUND unless the study has this trial.
absl::Status CheckTrial(Sqlite& db, int64_t study, int trial);

}  // namespace lineal

#endif  // LINEAL_STORAGE_HISTORY_H_
