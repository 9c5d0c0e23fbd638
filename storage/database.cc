#include "storage/database.h"

#include "common/series.h"
#include "common/status.h"
#include "storage/schema.h"

namespace lineal {
namespace {

constexpr int kChunkValues = 4096;
constexpr int kChunkHistograms = 32;

std::vector<std::string> Texts(Sqlite::Rows&& row) {
  std::vector<std::string> texts;
  while (row.Next()) texts.push_back(row.Text(0));
  return texts;
}

// Moves the fields of the table `jobs`. They keep their addresses.
void MoveJob(v1::Study& from, v1::Study& to) {
  to.set_allocated_spec(from.release_spec());
  to.set_allocated_code(from.release_code());
  to.set_allocated_replay(from.release_replay());
}

std::vector<Database::Hold> ToHolds(Sqlite::Rows&& row) {
  std::vector<Database::Hold> holds;
  while (row.Next()) holds.push_back({row.Int(0), row.Text(1), row.Text(2)});
  return holds;
}

}  // namespace

absl::StatusOr<Database> Database::Open(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(auto sql, Sqlite::Open(path, Sqlite::Mode::kWrite));
  LINEAL_RETURN_IF_ERROR(Migrate(*sql, Migrations()));
  // Up to 64 MiB, a transaction first writes when it commits, so a full disk interrupts none.
  sql->RunScript("PRAGMA cache_spill = 16384; PRAGMA temp_store = MEMORY");
  return Database(std::move(sql));
}

void Database::Begin() { sql_->Run("BEGIN"); }

absl::Status Database::Commit() {
  sql_->Run("COMMIT");
  return sql_->status();
}

int64_t Database::AddStudy(v1::Study study, const std::string& request_id) {
  v1::Study job;
  MoveJob(study, job);
  const int64_t id =
      sql_->Int("INSERT INTO studies (name, request_id, data) VALUES (?, ?, ?) RETURNING id",
                study.name(), request_id, study);
  sql_->Run("INSERT INTO jobs VALUES (?, ?)", id, job);
  return id;
}

void Database::UpdateStudy(int64_t id, v1::Study& study) {
  v1::Study job;
  MoveJob(study, job);
  sql_->Run("UPDATE studies SET data = ? WHERE id = ?", study, id);
  MoveJob(job, study);
}

void Database::DeleteStudy(int64_t id) {
  sql_->Run("DELETE FROM studies WHERE id = ?", id);
  sql_->Run("PRAGMA incremental_vacuum");
}

void Database::PutTrial(int64_t study, const v1::Trial& trial, int64_t newest_segment) {
  sql_->Run("REPLACE INTO trials VALUES (?, ?, ?, ?)", study, trial.id(), newest_segment, trial);
}

std::vector<Database::TrialRecord> Database::LoadTrials(int64_t study) {
  std::vector<TrialRecord> trials;
  auto row = sql_->Query(
      "SELECT t.data, s.data FROM trials t JOIN segments s ON s.id = t.segment "
      "WHERE t.study = ? ORDER BY t.id",
      study);
  while (row.Next()) trials.push_back({row.Parse<v1::Trial>(0), row.Parse<v1::Segment>(1)});
  return trials;
}

void Database::PutSegment(int64_t study, v1::Segment& segment) {
  if (segment.id() == 0) {
    segment.set_id(sql_->Int("INSERT INTO segments VALUES (NULL, ?, ?, ?, x'') RETURNING id", study,
                             segment.trial(), segment.start_step()));
  }
  sql_->Run("UPDATE segments SET data = ? WHERE id = ?", segment, segment.id());
}

void Database::LoadSegments(int64_t study, absl::FunctionRef<bool(const v1::Segment&)> visit) {
  auto row =
      sql_->Query("SELECT data FROM segments WHERE study = ? ORDER BY start_step DESC", study);
  while (row.Next()) {
    const auto segment = row.Parse<v1::Segment>(0);
    if (segment.state() != v1::Segment::STATE_COMMITTED || segment.superseded_by() != 0) continue;
    if (!visit(segment)) break;
  }
}

void Database::AddDecision(int64_t study, const v1::Decision& decision) {
  sql_->Run("INSERT INTO decisions VALUES (NULL, ?, ?, ?)", study, decision.trial(), decision);
}

int64_t Database::AddAttempt(const v1::Segment& segment, const std::string& worker) {
  const bool again = segment.state() == v1::Segment::STATE_COMMITTED;
  return sql_->Int(
      "INSERT INTO attempts (segment, worker, state, last_step) VALUES (?, ?, ?, 0) RETURNING id",
      segment.id(), worker, again ? "retraining" : "running");
}

void Database::MoveAttempt(int64_t attempt, int64_t segment) {
  sql_->Run("UPDATE attempts SET segment = ? WHERE id = ?", segment, attempt);
}

std::vector<int64_t> Database::UnendedAttempts() {
  std::vector<int64_t> ids;
  auto row = sql_->Query("SELECT id FROM attempts WHERE state IN ('running', 'retraining')");
  while (row.Next()) ids.push_back(row.Int(0));
  return ids;
}

int64_t Database::AddPoints(int64_t attempt, const v1::Series& series) {
  if (PointCount(series) == 0) return 0;
  int64_t first = series.first_step();
  int64_t last = first + PointCount(series) - 1;
  if (!series.steps().empty()) {
    first = std::ranges::min(series.steps());
    last = std::ranges::max(series.steps());
  }
  sql_->Run(
      "INSERT INTO chunks (attempt, name, first_step, last_step, histograms, data) "
      "VALUES (?, ?, ?, ?, ?, ?)",
      attempt, series.name(), first, last, !series.histograms().empty(), series);
  return last;
}

void Database::SetProgress(int64_t attempt, int64_t last_step) {
  sql_->Run("UPDATE attempts SET last_step = ? WHERE id = ?", last_step, attempt);
}

void Database::CommitAttempt(int64_t attempt, int64_t last_step) {
  sql_->Run("UPDATE attempts SET state = 'committed', last_step = ? WHERE id = ?", last_step,
            attempt);
  for (const std::string& name :
       Texts(sql_->Query("SELECT name FROM chunks WHERE attempt = ? GROUP BY name "
                         "HAVING count(*) > 1 OR max(last_step) > ?",
                         attempt, last_step))) {
    const v1::Series whole = ReadSeries(*sql_, attempt, name, 1, last_step);
    sql_->Run("DELETE FROM chunks WHERE attempt = ? AND name = ?", attempt, name);
    const int count = PointCount(whole);
    const int full = whole.histograms().empty() ? kChunkValues : kChunkHistograms;
    for (int start = 0; start < count; start += full) {
      v1::Series chunk;
      for (int i = start; i < std::min(count, start + full); ++i) AppendPoint(whole, i, chunk);
      AddPoints(attempt, chunk);
    }
  }
}

void Database::FailAttempt(int64_t attempt, const v1::Failure& failure) {
  sql_->Run("DELETE FROM chunks WHERE attempt = ?", attempt);
  sql_->Run("UPDATE attempts SET state = 'failed', failure = ? WHERE id = ?", failure, attempt);
}

void Database::AddLog(int64_t study, int trial, absl::Time time, std::string_view text) {
  // A process may still write after its study is deleted.
  sql_->Run(
      "INSERT INTO logs (study, trial, segment, unix_micros, text) SELECT id, ?1, "
      "(SELECT s.id FROM segments s JOIN attempts a ON a.segment = s.id "
      "WHERE s.study = ?4 AND s.trial = ?1 ORDER BY s.start_step DESC, s.id DESC), "
      "?2, ?3 FROM studies WHERE id = ?4",
      trial, absl::ToUnixMicros(time), text, study);
}

void Database::PutSession(int64_t id, const worker::v1::Session& session) {
  sql_->Run("REPLACE INTO sessions VALUES (?, ?)", id, session);
}

void Database::DeleteSession(int64_t id) { sql_->Run("DELETE FROM sessions WHERE id = ?", id); }

std::map<int64_t, worker::v1::Session> Database::LoadSessions() {
  std::map<int64_t, worker::v1::Session> sessions;
  for (auto row = sql_->Query("SELECT id, data FROM sessions"); row.Next();) {
    sessions[row.Int(0)] = row.Parse<worker::v1::Session>(1);
  }
  return sessions;
}

void Database::PutHold(const Hold& hold) {
  sql_->Run("REPLACE INTO holds VALUES (?, ?, ?)", hold.study, hold.digest, hold.fallback);
}

void Database::RemoveHold(int64_t study, const std::string& digest) {
  sql_->Run("DELETE FROM holds WHERE study = ? AND digest = ?", study, digest);
}

std::vector<Database::Hold> Database::Holds(int64_t study) {
  return ToHolds(sql_->Query("SELECT * FROM holds WHERE study = ?", study));
}

std::vector<Database::Hold> Database::AllHolds() {
  return ToHolds(sql_->Query("SELECT * FROM holds"));
}

void Database::SetArchived(const std::string& digest, bool archived) {
  sql_->Run(archived ? "REPLACE INTO archived VALUES (?)" : "DELETE FROM archived WHERE digest = ?",
            digest);
}

std::vector<std::string> Database::Archived() {
  return Texts(sql_->Query("SELECT digest FROM archived"));
}

}  // namespace lineal
