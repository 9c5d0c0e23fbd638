#ifndef LINEAL_STORAGE_DATABASE_H_
#define LINEAL_STORAGE_DATABASE_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "lineal/worker/v1/worker_service.pb.h"
#include "storage/queries.h"

namespace lineal {

// The scheduler's one writing connection. Changes are made between Begin and Commit, which reports
// any error since; after an error only RollBack is of use.
class Database {
 public:
  struct TrialRecord {
    v1::Trial trial;
    v1::Segment newest;
  };

  struct Hold {
    int64_t study;
    std::string digest;
    std::string fallback;
  };

  // Creates or migrates it.
  static absl::StatusOr<Database> Open(const fs::path& path);

  void Begin();
  // Durable when it returns.
  absl::Status Commit();
  void RollBack() { sql_->RollBack(); }

  // For the functions of queries.h, which then see the uncommitted changes.
  Sqlite& sql() { return *sql_; }

  int64_t AddStudy(v1::Study study, const std::string& request_id);
  // All but its spec, code and schedule. `study` is left as it was.
  void UpdateStudy(int64_t id, v1::Study& study);
  // With all that belongs to it.
  void DeleteStudy(int64_t id);

  void PutTrial(int64_t study, const v1::Trial& trial, int64_t newest_segment);
  std::vector<TrialRecord> LoadTrials(int64_t study);

  // Gives a new segment its id.
  void PutSegment(int64_t study, v1::Segment& segment);

  // Visits the committed segments that are not superseded, later rounds first, until `visit`
  // returns false.
  void LoadSegments(int64_t study, absl::FunctionRef<bool(const v1::Segment&)> visit);

  void AddDecision(int64_t study, const v1::Decision& decision);

  // One at a committed segment retrains it, and is in no history until it is moved to another.
  int64_t AddAttempt(const v1::Segment& segment, const std::string& worker);
  void MoveAttempt(int64_t attempt, int64_t segment);
  std::vector<int64_t> UnendedAttempts();
  // Returns the last step that has a point, or 0.
  int64_t AddPoints(int64_t attempt, const v1::Series& series);
  void SetProgress(int64_t attempt, int64_t last_step);
  // Ends the attempt's history at `last_step`, and packs its points into full chunks.
  void CommitAttempt(int64_t attempt, int64_t last_step);
  // Takes its points out of the history.
  void FailAttempt(int64_t attempt, const v1::Failure& failure);

  void AddLog(int64_t study, int trial, absl::Time time, std::string_view text);

  void PutSession(int64_t id, const worker::v1::Session& session);
  void DeleteSession(int64_t id);
  std::map<int64_t, worker::v1::Session> LoadSessions();

  void PutHold(const Hold& hold);
  void RemoveHold(int64_t study, const std::string& digest);
  std::vector<Hold> Holds(int64_t study);
  std::vector<Hold> AllHolds();
  void SetArchived(const std::string& digest, bool archived);
  std::vector<std::string> Archived();

 private:
  explicit Database(std::unique_ptr<Sqlite> sql) : sql_(std::move(sql)) {}

  std::unique_ptr<Sqlite> sql_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_DATABASE_H_
