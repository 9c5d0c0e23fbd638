#ifndef LINEAL_STORAGE_DATABASE_H_
#define LINEAL_STORAGE_DATABASE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "storage/queries.h"

namespace lineal {

// The scheduler's one writing connection. Changes are made between Begin and Commit, which reports
// any error since; after an error the object is of no more use.
class Database {
 public:
  struct TrialRecord {
    v1::Trial trial;
    v1::Segment newest;
  };

  // Creates or migrates it. Attempts that an earlier scheduler left running become lost.
  static absl::StatusOr<Database> Open(const fs::path& path);

  void Begin();
  // Durable when it returns.
  absl::Status Commit();

  // For the functions of queries.h, which then see the uncommitted changes.
  Sqlite& sql() { return *sql_; }

  int64_t AddStudy(const v1::Study& study, const std::string& request_id);
  void UpdateStudy(int64_t id, const v1::Study& study);
  // With all that belongs to it.
  void DeleteStudy(int64_t id);

  void PutTrial(int64_t study, const v1::Trial& trial, int64_t newest_segment);
  std::vector<TrialRecord> LoadTrials(int64_t study);

  // Gives a new segment its id.
  void PutSegment(int64_t study, v1::Segment& segment);

  // Visits the committed segments, later rounds first, until `visit` returns false.
  void LoadSegments(int64_t study, absl::FunctionRef<bool(const v1::Segment&)> visit);

  void AddDecision(int64_t study, const v1::Decision& decision);

  int64_t AddAttempt(int64_t segment, const std::string& worker);
  // Returns the last step that has a point, or 0.
  int64_t AddPoints(int64_t attempt, const v1::Series& series);
  void SetProgress(int64_t attempt, int64_t last_step);
  // Ends the attempt's history at `last_step`, and packs its points into full chunks.
  void CommitAttempt(int64_t attempt, int64_t last_step);
  // Takes its points out of the history.
  void FailAttempt(int64_t attempt, const v1::Failure& failure);

  void AddLog(int64_t study, int trial, absl::Time time, std::string_view text);

  void AddHold(int64_t study, const std::string& digest);
  void RemoveHold(int64_t study, const std::string& digest);
  std::vector<std::string> Holds(int64_t study);
  // A digest comes once for each study that holds it.
  std::vector<std::string> AllHolds();

 private:
  explicit Database(std::unique_ptr<Sqlite> sql) : sql_(std::move(sql)) {}

  std::unique_ptr<Sqlite> sql_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_DATABASE_H_
