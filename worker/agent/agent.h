#ifndef LINEAL_WORKER_AGENT_AGENT_H_
#define LINEAL_WORKER_AGENT_AGENT_H_

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>

#include "common/rpc.h"
#include "worker/agent/disk_watch.h"
#include "worker/agent/slot.h"
#include "worker/agent/worker_core.h"

namespace lineal {

// Gives a worker's core this machine: a thread for each slot and each transfer, and a folder.
// Thread-safe.
class Agent final : private Host {
 public:
  struct Options {
    // Entries for CUDA_VISIBLE_DEVICES, as many as the offer has.
    std::vector<std::string> gpus;
    // Whether to link checkpoints that are on the same file system, in place of sending them.
    bool link = true;
    std::function<void(std::string_view)> log = [](std::string_view) {};
  };

  // `folder` is an empty one for checkpoints and copies of code.
  Agent(Options options, fs::path folder);
  // No trial process is left when it returns.
  ~Agent() override;

  FolderCache& cache() { return cache_; }
  // Takes out a copy that has turned out to be damaged.
  void Discard(const CachedRef& folder);

  // For one connection at a time. Transfers with the archive use the newest.
  void Connect(Connection connection);
  void Receive(const worker::v1::Orders& orders);
  void Disconnect();
  // Waits until one is due. Nothing once the connection has ended.
  std::optional<worker::v1::Report> NextReport();

  // Keeps the core's time until `stop`.
  void Run(const std::stop_token& stop);

  // Lets the running segments finish for `grace`, and their results and checkpoints go out for at
  // most `farewell` more.
  void Leave(absl::Duration grace, absl::Duration farewell);
  bool has_left() const { return has_left_; }

 private:
  struct Transfer {
    std::jthread thread;
    std::stop_source cancel;
  };

  void OpenSlot(int64_t session, const worker::v1::Job& job, const worker::v1::Slot& slot) override;
  void UpdateSlot(const worker::v1::Slot& slot) override;
  void CloseSlot(int64_t id) override;
  void Fetch(const std::string& digest, const std::optional<worker::v1::Peer>& source) override;
  void Upload(const std::string& digest) override;
  void CancelTransfer(const std::string& digest) override;
  void Drop(const std::string& digest) override;

  // `move` returns the folder if it has fetched one.
  void StartTransfer(const std::string& digest,
                     std::function<absl::StatusOr<CachedRef>(const std::stop_token&)> move);
  void Deliver(int64_t session, std::span<worker::v1::Event> events,
               const std::vector<CachedRef>& checkpoints);
  void Complain(std::string_view doing, const absl::Status& status);
  void NoteFullDisk(std::string_view cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Keeps the core's time until the condition holds or the deadline has passed.
  void Await(absl::FunctionRef<bool()> condition, absl::Time deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  const fs::path folder_;
  FolderCache cache_;
  std::atomic<bool> has_left_ = false;

  // The host's functions are called with it held.
  absl::Mutex mutex_;
  WorkerCore core_ ABSL_GUARDED_BY(mutex_);
  DiskWatch disk_ ABSL_GUARDED_BY(mutex_);
  Connection scheduler_ ABSL_GUARDED_BY(mutex_);
  bool calling_ ABSL_GUARDED_BY(mutex_) = false;  // Between Connect and Disconnect.
  bool stop_requested_ ABSL_GUARDED_BY(mutex_) = false;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;  // No slot is kept waiting any more.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::string last_complaint_ ABSL_GUARDED_BY(mutex_);
  int64_t slots_opened_ ABSL_GUARDED_BY(mutex_) = 0;
  int slots_alive_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<int64_t, std::unique_ptr<Slot>> open_ ABSL_GUARDED_BY(mutex_);
  std::list<std::unique_ptr<Slot>> closing_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Transfer> transfers_ ABSL_GUARDED_BY(mutex_);
  // That of the transfer that ended last, for the next to join.
  std::jthread ended_transfer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_AGENT_H_
