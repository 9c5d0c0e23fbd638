#include "storage/queries.h"

#include "common/series.h"
#include "common/spelling.h"
#include "common/status.h"
#include "common/text.h"
#include "common/timestamp.h"
#include "storage/schema.h"

namespace lineal {
namespace {

constexpr size_t kLogPageBytes = 1 << 20;

StudyRecord ToRecord(const Sqlite::Rows& row) {
  StudyRecord record{row.Int(0), row.Text(1), row.Parse<v1::Study>(3)};
  record.study.MergeFrom(row.Parse<v1::Study>(2));
  return record;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sqlite>> OpenForReading(const fs::path& path) {
  if (std::error_code error; fs::exists(path, error) || error) {
    LINEAL_ASSIGN_OR_RETURN(auto db, Sqlite::Open(path, Sqlite::Mode::kRead));
    LINEAL_ASSIGN_OR_RETURN(const size_t version, ReadVersion(*db, Migrations()));
    if (version == Migrations().size()) return db;
    if (version > 0) return Refused("Start `lineal scheduler` once to upgrade ", path.native());
  }
  LINEAL_ASSIGN_OR_RETURN(auto empty, Sqlite::Open(":memory:", Sqlite::Mode::kWrite));
  LINEAL_RETURN_IF_ERROR(Migrate(*empty, Migrations()));
  return empty;
}

absl::StatusOr<StudyRecord> FindStudy(Sqlite& db, const std::string& name) {
  if (auto row = db.Query("SELECT id, request_id, s.data, j.data FROM studies s JOIN jobs j ON "
                          "j.study = id WHERE name = ?",
                          name);
      row.Next()) {
    StudyRecord record = ToRecord(row);
    LINEAL_RETURN_IF_ERROR(db.status());
    return record;
  }
  std::vector<std::string> names;
  for (auto row = db.Query("SELECT name FROM studies"); row.Next();) names.push_back(row.Text(0));
  LINEAL_RETURN_IF_ERROR(db.status());
  return absl::NotFoundError(
      absl::StrCat("There is no study \"", name, "\".", DidYouMean(name, names)));
}

std::vector<StudyRecord> ReadStudies(Sqlite& db, int64_t after_id, int64_t limit) {
  std::vector<StudyRecord> records;
  auto row = db.Query(
      "SELECT id, request_id, s.data, j.data FROM studies s JOIN jobs j ON j.study = id WHERE id > "
      "? ORDER BY id LIMIT ?",
      after_id, limit);
  while (row.Next()) records.push_back(ToRecord(row));
  return records;
}

std::vector<v1::Trial> ReadTrials(Sqlite& db, int64_t study, int64_t first_id, int64_t limit) {
  std::vector<v1::Trial> trials;
  auto row = db.Query("SELECT data FROM trials WHERE study = ? AND id >= ? ORDER BY id LIMIT ?",
                      study, first_id, limit);
  while (row.Next()) trials.push_back(row.Parse<v1::Trial>(0));
  return trials;
}

v1::Segment ReadSegment(Sqlite& db, int64_t id) {
  auto row = db.Query("SELECT data FROM segments WHERE id = ?", id);
  return row.Next() ? row.Parse<v1::Segment>(0) : v1::Segment();
}

int64_t LastCommittedStep(Sqlite& db, int64_t study, int trial) {
  return db.Int(
      "SELECT max(a.last_step) FROM segments s JOIN attempts a ON a.segment = s.id "
      "WHERE s.study = ? AND s.trial = ? AND a.state = 'committed'",
      study, trial);
}

std::vector<v1::LogEntry> ReadLogs(Sqlite& db, int64_t study, std::optional<int> trial,
                                   int64_t after_id) {
  std::vector<v1::LogEntry> entries;
  auto row = db.Query(
      "SELECT id, trial, unix_micros, text FROM logs "
      "WHERE study = ?1 AND id > ?2 AND ?3 IN (-1, trial) ORDER BY id",
      study, after_id, trial.value_or(-1));
  for (size_t bytes = 0; bytes < kLogPageBytes && row.Next();) {
    v1::LogEntry& entry = entries.emplace_back();
    entry.set_id(row.Int(0));
    entry.set_trial(row.Int(1));
    *entry.mutable_time() = ToTimestamp(absl::FromUnixMicros(row.Int(2)));
    entry.set_text(row.Text(3));
    bytes += entry.ByteSizeLong();
  }
  return entries;
}

std::vector<v1::Decision> ReadDecisions(Sqlite& db, int64_t study, std::optional<int> trial,
                                        int64_t& cursor) {
  std::vector<v1::Decision> decisions;
  auto row = db.Query(
      "SELECT id, data FROM decisions "
      "WHERE study = ?1 AND id > ?2 AND ?3 IN (-1, trial) ORDER BY id LIMIT 1000",
      study, cursor, trial.value_or(-1));
  while (row.Next()) {
    cursor = row.Int(0);
    decisions.push_back(row.Parse<v1::Decision>(1));
  }
  return decisions;
}

v1::Series ReadSeries(Sqlite& db, int64_t attempt, const std::string& name, int64_t first_step,
                      int64_t last_step) {
  std::vector<v1::Series> parts;
  auto row = db.Query(
      "SELECT data FROM chunks WHERE id IN (SELECT id FROM chunks "
      "WHERE attempt = ? AND name = ? AND last_step >= ? AND first_step <= ?) ORDER BY id",
      attempt, name, first_step, last_step);
  while (row.Next()) parts.push_back(row.Parse<v1::Series>(0));
  return MergeSeries(parts, first_step, last_step);
}

std::vector<SeriesInfo> ListSeries(Sqlite& db, int64_t attempt) {
  std::vector<SeriesInfo> series;
  auto row =
      db.Query("SELECT name, min(histograms) FROM chunks WHERE attempt = ? GROUP BY name", attempt);
  while (row.Next()) series.push_back({row.Text(0), row.Int(1) != 0});
  return series;
}

void RewindTrial(Sqlite& db, int64_t study, v1::Trial& trial) {
  if (trial.state() != v1::Trial::STATE_RUNNING) return;
  trial.set_state(v1::Trial::STATE_PENDING);
  trial.set_step(LastCommittedStep(db, study, trial.id()));
}

std::vector<v1::Segment> ReadSegments(Sqlite& db, int64_t study) {
  std::vector<v1::Segment> segments;
  auto row = db.Query("SELECT data FROM segments WHERE study = ? ORDER BY start_step, id", study);
  while (row.Next()) segments.push_back(row.Parse<v1::Segment>(0));
  return segments;
}

absl::StatusOr<v1::Segment> FindSegment(Sqlite& db, int64_t study, int64_t id) {
  auto row = db.Query("SELECT data FROM segments WHERE study = ? AND id = ?", study, id);
  if (row.Next()) return row.Parse<v1::Segment>(0);
  return absl::NotFoundError(absl::StrCat("The study has no segment ", id, "."));
}

std::pair<std::string, bool> ReadSegmentLog(Sqlite& db, int64_t segment, size_t max_bytes) {
  std::string text;
  auto row = db.Query("SELECT text FROM logs WHERE segment = ? ORDER BY id DESC", segment);
  while (text.size() <= max_bytes && row.Next()) text.insert(0, row.Text(0));
  return {Tail(text, max_bytes), text.size() <= max_bytes};
}

std::vector<SeriesInfo> ListMetrics(Sqlite& db, int64_t study) {
  std::vector<SeriesInfo> metrics;
  auto row = db.Query(
      "SELECT DISTINCT c.name, c.histograms FROM segments s JOIN attempts a ON a.segment = s.id "
      "JOIN chunks c ON c.attempt = a.id WHERE s.study = ? ORDER BY c.name",
      study);
  while (row.Next()) metrics.push_back({row.Text(0), row.Int(1) != 0});
  return metrics;
}

absl::Status CheckTrial(Sqlite& db, int64_t study, int trial) {
  const int64_t last = db.Int("SELECT max(id) FROM trials WHERE study = ?", study);
  LINEAL_RETURN_IF_ERROR(db.status());
  if (trial >= 0 && trial <= last) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("There is no trial ", trial, ". The trials are 0 to ", last, "."));
}

}  // namespace lineal
