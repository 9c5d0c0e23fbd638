#include "worker/agent/session.h"

#include <list>
#include <map>
#include <mutex>

#include "absl/synchronization/notification.h"
#include "common/status.h"
#include "lineal/worker/v1/worker_service.grpc.pb.h"
#include "worker/agent/slot.h"

namespace lineal {
namespace {

using worker::v1::Orders;
using worker::v1::Report;

constexpr int kHeartbeatsPerLease = 4;
// How long a worker that is leaving waits for the scheduler to take its last events.
constexpr absl::Duration kFarewellTimeout = absl::Seconds(3);

constexpr absl::Duration kDrainPoll = absl::Milliseconds(20);

// Keeps a worker's slots as the scheduler orders them. Thread-safe.
class Slots {
 public:
  Slots(const SessionOptions& options, FolderCache& cache, Outbox& outbox)
      : options_(options), cache_(cache), outbox_(outbox) {}

  void Apply(const Orders& orders) {
    const absl::MutexLock lock(mutex_);
    if (finished_) return;
    for (const std::string& digest : orders.drop_checkpoints()) cache_.Drop(digest);
    for (const worker::v1::Job& job : orders.jobs()) jobs_[job.study_id()] = job;
    std::set<int64_t> wanted, studies;
    for (const worker::v1::Slot& slot : orders.slots()) {
      wanted.insert(slot.id());
      studies.insert(slot.study_id());
    }
    std::erase_if(jobs_, [&](const auto& job) { return !studies.contains(job.first); });
    CloseAllBut(wanted);
    for (const worker::v1::Slot& slot : orders.slots()) {
      if (!open_.contains(slot.id())) open_[slot.id()] = Open(slot);
      open_[slot.id()]->Update(slot);
    }
  }

  // Whether every slot has been closed, and has delivered all that it had.
  bool AreGone() {
    const absl::MutexLock lock(mutex_);
    return open_.empty() && std::ranges::all_of(closing_, &Slot::done);
  }

  // Closes every slot and waits for them. Later orders are ignored.
  void Finish() {
    const absl::MutexLock lock(mutex_);
    finished_ = true;
    CloseAllBut({});
    closing_.clear();
  }

 private:
  void CloseAllBut(const std::set<int64_t>& wanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::erase_if(closing_, [](const auto& slot) { return slot->done(); });
    for (auto& [id, slot] : open_) {
      if (!wanted.contains(id)) closing_.emplace_back(std::move(slot))->Close();
    }
    std::erase_if(open_, [](const auto& entry) { return entry.second == nullptr; });
  }

  std::unique_ptr<Slot> Open(const worker::v1::Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Slot::Setup setup{.job = jobs_.at(slot.study_id()),
                      .folder = options_.folder / absl::StrCat("slot-", slot.id())};
    for (const int gpu : slot.gpus()) setup.gpus.push_back(options_.gpus.at(gpu));
    for (const auto& closing : closing_) setup.predecessors.push_back(closing->vacated());
    return std::make_unique<Slot>(std::move(setup), cache_, outbox_);
  }

  const SessionOptions& options_;
  FolderCache& cache_;
  Outbox& outbox_;
  absl::Mutex mutex_;
  std::map<int64_t, worker::v1::Job> jobs_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, std::unique_ptr<Slot>> open_ ABSL_GUARDED_BY(mutex_);
  std::list<std::unique_ptr<Slot>> closing_ ABSL_GUARDED_BY(mutex_);
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::Status RunSession(const Endpoint& endpoint, const SessionOptions& options,
                        const std::stop_token& stop) {
  LINEAL_ASSIGN_OR_RETURN(const Connection connection, Connection::Open(endpoint));
  // Cancels the transfers.
  std::stop_source ending;
  absl::Notification ended;
  std::once_flag once;
  const auto end = [&] { std::call_once(once, [&] { ended.Notify(); }); };
  const std::stop_callback on_ending(ending.get_token(), end);
  const std::stop_callback on_stop(stop, end);
  FolderClient folders(connection, options.link, ending.get_token());
  FolderCache cache(options.folder, folders);
  Outbox outbox;
  Slots slots(options, cache, outbox);

  const auto context = connection.Context();
  const auto stub = worker::v1::WorkerService::NewStub(connection.channel);
  const auto stream = stub->Connect(context.get());
  std::atomic<int64_t> heartbeat_ms = 100;
  absl::Notification read_all;
  std::jthread writer([&] {
    std::optional<Report> report(std::in_place);
    *report->mutable_offer() = options.offer;
    while (report && stream->Write(*report))
      report = outbox.Take(absl::Milliseconds(+heartbeat_ms));
    outbox.Close();
    stream->WritesDone();
  });
  std::jthread reader([&] {
    Orders orders;
    for (bool first = true; stream->Read(&orders); first = false) {
      if (first && options.on_connect) options.on_connect();
      heartbeat_ms = orders.lease_timeout_ms() / kHeartbeatsPerLease;
      slots.Apply(orders);
    }
    ending.request_stop();
    read_all.Notify();
  });

  ended.WaitForNotification();
  outbox.AnnounceDraining();
  const absl::Time deadline = absl::Now() + options.grace;
  while (!slots.AreGone() && absl::Now() < deadline &&
         !read_all.WaitForNotificationWithTimeout(kDrainPoll)) {
  }
  ending.request_stop();
  slots.Finish();
  outbox.Close();
  if (!read_all.WaitForNotificationWithTimeout(kFarewellTimeout)) context->TryCancel();
  writer.join();
  reader.join();
  absl::Status status = FromGrpc(stream->Finish());
  if (stop.stop_requested()) return absl::OkStatus();
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) return status;
  return absl::UnavailableError("No connection to the scheduler at " + endpoint.address);
}

}  // namespace lineal
