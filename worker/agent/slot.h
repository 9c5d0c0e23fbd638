#ifndef LINEAL_WORKER_AGENT_SLOT_H_
#define LINEAL_WORKER_AGENT_SLOT_H_

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "worker/agent/folder_cache.h"
#include "worker/agent/handover.h"
#include "worker/agent/memory_watch.h"
#include "worker/agent/trial_process.h"

namespace lineal {

// Keeps one trial process warm and feeds it the attempts that the scheduler orders, on a thread of
// its own. Each attempt ends in a result or a failure, unless the slot is closed.
class Slot {
 public:
  struct Setup {
    worker::v1::Job job;
    std::vector<std::string> gpus;
    fs::path folder;
    // The processes of closed slots, whose memory has to be free first.
    std::vector<std::shared_future<void>> predecessors;
    // Takes events that belong together, with the checkpoints that they name. It may block.
    std::function<void(std::span<worker::v1::Event>, const std::vector<CachedRef>&)> deliver;
    // Takes a damaged folder out of the cache, so that it is fetched again.
    std::function<void(const CachedRef&)> discard;
    std::function<void(std::string_view cause)> on_full_disk;
    // The last call, once the slot is closed and has delivered all that it had.
    std::function<void()> on_end;
  };

  Slot(Setup setup, FolderCache& cache);
  // Closes it, and waits for its process and its last result.
  ~Slot();

  void Update(const worker::v1::Slot& orders);

  // The cache has gained a folder.
  void Wake();

  // An idle process gets some time to end by itself; one that is at work is killed.
  void Close();

  // Ready once the slot is closed and its process has gone.
  std::shared_future<void> vacated() const { return vacated_; }
  // Nothing is left to wait for.
  bool done() const { return done_; }

 private:
  // Empty if all went well.
  using Outcome = std::optional<v1::Failure>;

  // A process with what is known of it.
  struct Warm {
    std::unique_ptr<TrialProcess> process;
    trial::v1::Ready ready;
    std::set<int64_t> last_segments;
    MemoryWatch memory;
  };

  // An attempt in training. It has a draft for each candidate.
  struct Task {
    int64_t attempt = 0;
    std::vector<FolderStore::Draft> drafts;
    std::optional<trial::v1::Finish> finish;
  };
  // By their segments.
  using Tasks = std::map<int64_t, Task>;

  void Run();
  // Takes in the newest orders. False if the slot is closed.
  bool Refresh();
  void WaitForOrders();
  Outcome Serve();
  // Waits until the cache has it whole. Null if the slot is closed first.
  CachedRef AwaitFolder(const std::string& digest);
  Outcome StartProcess();
  void StopProcess();
  Outcome AwaitReady();
  bool ProcessFits();
  Outcome Train();
  bool Continues(const v1::Segment& segment);
  Outcome Prepare(const v1::Segment& segment, Task& task, trial::v1::Segment& order);
  Outcome Collect(Tasks& tasks);
  // The next message, or why none will come.
  Outcome Receive(v1::Failure::Phase phase, trial::v1::FromTrial& message);
  void Publish(const Tasks& tasks);
  // Turns a failure that a full disk explains into one that uses up no retry.
  v1::Failure Excuse(v1::Failure failure) const;
  void Deliver(worker::v1::Event event) const { setup_.deliver({&event, 1}, {}); }
  fs::path ParentFolder() const;
  // The first, if there are several.
  const v1::Segment& segment() const { return orders_.attempts(0).segment(); }
  worker::v1::Event NewEvent() const;
  void Log(std::string lines);

  const Setup setup_;
  FolderCache& cache_;
  const Fd wake_;
  std::promise<void> vacate_;
  const std::shared_future<void> vacated_ = vacate_.get_future();
  std::atomic<bool> done_ = false;

  absl::Mutex mutex_;
  std::optional<worker::v1::Slot> new_orders_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  // The raw checkpoints of the last assignment, by segment.
  std::map<int64_t, std::string> produced_ ABSL_GUARDED_BY(mutex_);

  // Only for the slot's thread.
  worker::v1::Slot orders_;  // The last that had an attempt.
  Warm warm_;
  Handover handover_;
  std::jthread publisher_;

  std::jthread thread_;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_SLOT_H_
