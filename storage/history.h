#ifndef LINEAL_STORAGE_HISTORY_H_
#define LINEAL_STORAGE_HISTORY_H_

#include "absl/functional/function_ref.h"
#include "lineal/v1/study_service.pb.h"
#include "storage/queries.h"

namespace lineal {

// An error ends the reading.
using HistorySink = absl::FunctionRef<absl::Status(const v1::ReadHistoryResponse&)>;

// Is shown each segment of a history before the sink gets anything.
using SegmentPreview = absl::FunctionRef<void(const v1::Segment&)>;

// Answers StudyService.ReadHistory. Without `live`, running attempts are left out, as they must be
// when no scheduler will commit them. No transaction is open while `sink` runs.
absl::Status ReadHistory(
    Sqlite& db, const v1::ReadHistoryRequest& request, bool live, HistorySink sink,
    SegmentPreview preview = [](const v1::Segment&) {});

}  // namespace lineal

#endif  // LINEAL_STORAGE_HISTORY_H_
