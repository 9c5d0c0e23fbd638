#ifndef LINEAL_STORAGE_READER_POOL_H_
#define LINEAL_STORAGE_READER_POOL_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/status.h"
#include "storage/queries.h"

namespace lineal {

// Keeps a few reading connections open, since a new one costs more than most queries. Thread-safe.
class ReaderPool {
 public:
  explicit ReaderPool(fs::path database) : database_(std::move(database)) {}

  // `read` leaves no transaction open.
  absl::Status With(absl::FunctionRef<absl::Status(Sqlite&)> read) {
    std::unique_ptr<Sqlite> db = Take();
    if (db == nullptr) {
      LINEAL_ASSIGN_OR_RETURN(db, OpenForReading(database_));
    }
    absl::Status status = read(*db);
    status.Update(db->status());
    const absl::MutexLock lock(mutex_);
    // One that has found no study may be the stand-in for a database that has yet to be made.
    if (status.ok() && idle_.size() < kMaxIdle && db->Int("SELECT 1 FROM studies") != 0) {
      idle_.push_back(std::move(db));
    }
    return status;
  }

 private:
  static constexpr size_t kMaxIdle = 4;

  std::unique_ptr<Sqlite> Take() {
    const absl::MutexLock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Sqlite> db = std::move(idle_.back());
    idle_.pop_back();
    return db;
  }

  const fs::path database_;
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Sqlite>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_READER_POOL_H_
