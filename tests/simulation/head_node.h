#ifndef LINEAL_TESTS_SIMULATION_HEAD_NODE_H_
#define LINEAL_TESTS_SIMULATION_HEAD_NODE_H_

#include <optional>

#include "scheduler/core/core.h"
#include "tests/simulation/wire.h"

namespace lineal::simulation {

// The scheduler's machine: the real core and SQLite, with a pretended archive. A crash loses all
// that was not synced: the open transaction, its effects, and some of the archive's deletions.
class HeadNode {
 public:
  using Task = std::function<void(Core&)>;

  explicit HeadNode(World& world);

  bool up() const { return life_ != nullptr; }
  void Crash();

  // It joins the next transaction, unless that is lost. `done` follows the commit.
  void Post(Task task, std::function<void()> done = [] {});

  void Accept(const std::shared_ptr<Wire>& wire);

  // The end of PutFolder, and the whole of GetFolder.
  void Store(const std::string& digest, const std::function<void(absl::Status)>& done);
  absl::Status Serve(const std::string& digest);

  Database& db() { return db_; }
  // Whether the last transaction has changed what clients can read.
  bool TakeChanged() { return std::exchange(changed_, false); }

  Disk archive;
  absl::Time full_until;

 private:
  void Start();
  void Tick();
  void Transact();
  void CarryOut(Effects effects);
  void CheckAttempt(const worker::v1::Attempt& attempt);

  World& world_;
  Database db_;
  std::shared_ptr<void> life_;
  std::optional<Core> core_;
  std::vector<std::pair<Task, std::function<void()>>> tasks_;
  std::map<int64_t, std::shared_ptr<Wire>> wires_;
  int64_t last_link_ = 0;
  Disk deleted_;
  bool changed_ = false;
};

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_HEAD_NODE_H_
