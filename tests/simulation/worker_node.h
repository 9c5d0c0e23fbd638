#ifndef LINEAL_TESTS_SIMULATION_WORKER_NODE_H_
#define LINEAL_TESTS_SIMULATION_WORKER_NODE_H_

#include <deque>

#include "tests/simulation/head_node.h"
#include "worker/agent/worker_core.h"

namespace lineal::simulation {

// One life of a worker: the real core, with pretended processes, disk and network. Destroying it is
// a crash that takes the disk along.
class WorkerNode final : private Host {
 public:
  // Null for a worker that is dead.
  using Directory = std::function<WorkerNode*(const std::string& address)>;

  WorkerNode(World& world, HeadNode& head, Directory directory, const std::string& name, int slots,
             const std::string& predecessor);
  ~WorkerNode() override;

  const std::string& name() const { return hello_.id(); }

  // As on SIGTERM. Once it has left, it is to be destroyed.
  void Leave();
  bool has_left() const { return has_left_; }

  void BreakConnection();
  void CutOff(absl::Duration period) { *cut_until_ = world_.now() + period; }
  void FillDisk(absl::Duration period) { full_until_ = world_.now() + period; }

  Disk disk;
  // Until then, no other worker reaches it.
  absl::Time hidden_until;

 private:
  struct Slot {
    std::shared_ptr<void> life = std::make_shared<int>();
    worker::v1::Job job;
    worker::v1::Slot orders;
    int64_t session = 0;
    int64_t served = 0;
    bool ready = false;
  };

  void OpenSlot(int64_t session, const worker::v1::Job& job, const worker::v1::Slot& slot) override;
  void UpdateSlot(const worker::v1::Slot& slot) override;
  void CloseSlot(int64_t id) override { slots_.erase(id); }
  void Fetch(const std::string& digest, const std::optional<worker::v1::Peer>& source) override;
  void Upload(const std::string& digest) override;
  void CancelTransfer(const std::string& digest) override { cancelled_.insert(digest); }
  void Drop(const std::string& digest) override { disk.erase(digest); }

  void After(absl::Duration delay, const std::shared_ptr<void>& life, std::function<void()> what);
  void Connect();
  void Pump();
  void Deliver(int64_t session, worker::v1::Event event);
  void TryToStart(Slot& slot);
  bool Crashes(const v1::Segment& segment);
  void Proceed(Slot& slot, std::deque<worker::v1::Event> events);
  absl::Status Serve(const std::string& digest);
  bool NoteFullDisk();
  void EndTransfer(const std::string& digest, const absl::Status& status);
  void LookAtLeaving();

  World& world_;
  HeadNode& head_;
  const Directory directory_;
  const std::shared_ptr<void> life_ = std::make_shared<int>();
  const std::shared_ptr<absl::Time> cut_until_ = std::make_shared<absl::Time>();
  worker::v1::Hello hello_;
  WorkerCore core_;
  std::shared_ptr<Wire> wire_;
  std::map<int64_t, Slot> slots_;
  std::set<std::string> transfers_, cancelled_;
  absl::Time alarm_ = absl::InfiniteFuture();
  absl::Time full_until_;
  std::optional<absl::Time> grace_end_;
  bool has_left_ = false;
};

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_WORKER_NODE_H_
