#ifndef LINEAL_STORAGE_QUERIES_H_
#define LINEAL_STORAGE_QUERIES_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lineal/v1/study.pb.h"
#include "storage/sqlite.h"

namespace lineal {

struct StudyRecord {
  int64_t id = 0;
  std::string request_id;
  v1::Study study;
};

// A connection for reading. Where no scheduler has stored anything yet, it shows no studies.
absl::StatusOr<std::unique_ptr<Sqlite>> OpenForReading(const fs::path& path);

// NOT_FOUND names the nearest study.
absl::StatusOr<StudyRecord> FindStudy(Sqlite& db, const std::string& name);

// The functions below leave errors in the connection's status.

std::vector<StudyRecord> ReadStudies(Sqlite& db, int64_t after_id, int64_t limit);

std::vector<v1::Trial> ReadTrials(Sqlite& db, int64_t study, int64_t first_id, int64_t limit);

v1::Segment ReadSegment(Sqlite& db, int64_t id);

int64_t LastCommittedStep(Sqlite& db, int64_t study, int trial);

// As many entries as fit in about a megabyte, and at least one if there is one.
std::vector<v1::LogEntry> ReadLogs(Sqlite& db, int64_t study, std::optional<int> trial,
                                   int64_t after_id);

// The next few decisions after `cursor`, which starts at 0 and is moved past them.
std::vector<v1::Decision> ReadDecisions(Sqlite& db, int64_t study, std::optional<int> trial,
                                        int64_t& cursor);

// An attempt's points of one metric within the given steps, in order.
v1::Series ReadSeries(Sqlite& db, int64_t attempt, const std::string& name, int64_t first_step,
                      int64_t last_step);

struct SeriesInfo {
  std::string name;
  bool histograms = false;
};
std::vector<SeriesInfo> ListSeries(Sqlite& db, int64_t attempt);

// Takes a running attempt out of the trial, as when no scheduler will commit it.
void RewindTrial(Sqlite& db, int64_t study, v1::Trial& trial);

// All that the study has, by their first step and then their id. So a parent comes before its
// children.
std::vector<v1::Segment> ReadSegments(Sqlite& db, int64_t study);

absl::StatusOr<v1::Segment> FindSegment(Sqlite& db, int64_t study, int64_t id);

// The end of what was printed in all attempts at the segment, and whether that is all of it.
std::pair<std::string, bool> ReadSegmentLog(Sqlite& db, int64_t segment, size_t max_bytes);

// The metrics of all the study's trials, by name.
std::vector<SeriesInfo> ListMetrics(Sqlite& db, int64_t study);

// NOT_FOUND unless the study has this trial.
absl::Status CheckTrial(Sqlite& db, int64_t study, int trial);

}  // namespace lineal

#endif  // LINEAL_STORAGE_QUERIES_H_
