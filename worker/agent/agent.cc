#include "worker/agent/agent.h"

#include "common/failure.h"
#include "common/status.h"
#include "common/text.h"
#include "storage/folder_client.h"

namespace lineal {
namespace {

using worker::v1::Event;

// How long the last report may take.
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(1);

absl::StatusOr<Connection> ConnectToPeer(const worker::v1::Peer& peer, bool encrypted) {
  Endpoint endpoint{peer.address(), peer.token()};
  if (!peer.certificate().empty()) endpoint.tls = {peer.certificate(), true};
  // Such a peer is on the scheduler's loopback, which need not be ours.
  if (!endpoint.tls && encrypted) return absl::UnavailableError("The worker is out of reach");
  return Connection::Open(endpoint, Connection::Patience::kShort);
}

}  // namespace

Agent::Agent(Options options, fs::path folder)
    : options_(std::move(options)), folder_(std::move(folder)), cache_(folder_), core_(*this) {}

Agent::~Agent() {
  const auto is_quiet = [this] { return slots_alive_ == 0 && transfers_.empty(); };
  const absl::MutexLock lock(mutex_);
  leaving_ = closed_ = true;
  core_.Disconnect();
  core_.StopTraining(absl::Now());
  for (auto& [digest, transfer] : transfers_) transfer.cancel.request_stop();
  mutex_.Await(absl::Condition(&is_quiet));
}

void Agent::Connect(Connection connection) {
  const absl::MutexLock lock(mutex_);
  scheduler_ = std::move(connection);
  calling_ = true;
}

void Agent::Receive(const worker::v1::Orders& orders) {
  const absl::MutexLock lock(mutex_);
  core_.Receive(orders, absl::Now());
}

void Agent::Disconnect() {
  const absl::MutexLock lock(mutex_);
  core_.Disconnect();
  calling_ = false;
}

std::optional<worker::v1::Report> Agent::NextReport() {
  const absl::MutexLock lock(mutex_);
  for (absl::Time due; calling_ && (due = core_.report_due()) > absl::Now();) {
    const auto changed = [&] { return !calling_ || core_.report_due() != due; };
    mutex_.AwaitWithDeadline(absl::Condition(&changed), due);
  }
  return calling_ ? std::optional(core_.NextReport(absl::Now())) : std::nullopt;
}

void Agent::Await(absl::FunctionRef<bool()> condition, absl::Time deadline) {
  for (absl::Time now; !condition() && (now = absl::Now()) < deadline;) {
    core_.Tick(now);
    if (disk_.full()) {
      disk_.Look(FreeBytes(folder_), now);
      if (!disk_.full()) core_.SetDiskTrouble("");
    }
    const absl::Time due = core_.tick_due();
    const bool full = disk_.full();
    const auto changed = [&] {
      return condition() || core_.tick_due() < due || disk_.full() != full;
    };
    mutex_.AwaitWithDeadline(absl::Condition(&changed),
                             std::min({deadline, due, full ? now + DiskWatch::kPoll : deadline}));
  }
}

void Agent::Run(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] {
    const absl::MutexLock lock(mutex_);
    stop_requested_ = true;
  });
  const absl::MutexLock lock(mutex_);
  Await([this] { return stop_requested_; }, absl::InfiniteFuture());
}

void Agent::Leave(absl::Duration grace, absl::Duration farewell) {
  const absl::MutexLock lock(mutex_);
  const absl::Time deadline = absl::Now() + grace;
  core_.Drain();
  // A scheduler that is away may yet come back for the results.
  Await([this] { return core_.IsIdle() && core_.HasDelivered(); }, deadline);
  leaving_ = true;
  core_.StopTraining(absl::Now());
  Await([this] { return !core_.connected() || (slots_alive_ == 0 && core_.HasDelivered()); },
        std::max(deadline, absl::Now() + farewell));
  has_left_ = true;
  core_.SayFarewell();
  Await([this] { return !core_.connected(); }, absl::Now() + kGoodbyeTimeout);
}

// Transfers are tried again and again, so the same error is logged once.
void Agent::Complain(std::string_view doing, const absl::Status& status) {
  const std::string line = absl::StrCat("Cannot ", doing, ": ", status.message());
  const absl::MutexLock lock(mutex_);
  if (absl::IsCancelled(status) || !core_.connected()) return;
  if (std::exchange(last_complaint_, line) != line) options_.log(line);
}

void Agent::NoteFullDisk(std::string_view cause) {
  const std::string trouble = ToUtf8(absl::StrCat(
      "cannot write to ", folder_.parent_path().native(), " (", Tail(Gist(cause), 300), ")"));
  if (!disk_.full()) options_.log("The disk is full: " + trouble);
  disk_.NoteFull(absl::Now());
  core_.SetDiskTrouble(trouble);
}

void Agent::Deliver(int64_t session, std::span<Event> events,
                    const std::vector<CachedRef>& checkpoints) {
  const auto has_room = [&] { return leaving_ || session != core_.session() || core_.has_room(); };
  const absl::MutexLock lock(mutex_, absl::Condition(&has_room));
  if (session != core_.session()) return;
  for (const CachedRef& checkpoint : checkpoints) cache_.Keep(checkpoint);
  core_.Add(events, absl::Now());
  if (checkpoints.empty()) return;
  disk_.NoteSuccess();
  for (const auto& [id, slot] : open_) slot->Wake();
}

void Agent::Discard(const CachedRef& folder) {
  const absl::MutexLock lock(mutex_);
  const std::string& digest = folder->manifest.digest();
  if (const CachedRef kept = cache_.Find(digest);
      kept != nullptr && kept->folder == folder->folder) {
    options_.log(absl::StrCat("The copy of ", digest, " is damaged."));
    core_.Discard(digest, absl::Now());
  }
  cache_.store().Evict(folder->folder);
}

void Agent::OpenSlot(int64_t session, const worker::v1::Job& job, const worker::v1::Slot& slot) {
  std::erase_if(closing_, [](const auto& closing) { return closing->done(); });
  Slot::Setup setup{.job = job, .folder = folder_ / absl::StrCat("slot-", ++slots_opened_)};
  for (const int gpu : slot.gpus()) setup.gpus.push_back(options_.gpus.at(gpu));
  for (const auto& closing : closing_) setup.predecessors.push_back(closing->vacated());
  setup.deliver = std::bind_front(&Agent::Deliver, this, session);
  setup.discard = std::bind_front(&Agent::Discard, this);
  setup.on_full_disk = [this](std::string_view cause) {
    const absl::MutexLock lock(mutex_);
    NoteFullDisk(cause);
  };
  setup.on_end = [this] {
    const absl::MutexLock lock(mutex_);
    --slots_alive_;
  };
  ++slots_alive_;
  open_[slot.id()] = std::make_unique<Slot>(std::move(setup), cache_);
}

void Agent::UpdateSlot(const worker::v1::Slot& slot) { open_.at(slot.id())->Update(slot); }

void Agent::CloseSlot(int64_t id) {
  closing_.emplace_back(std::move(open_.extract(id).mapped()))->Close();
}

void Agent::StartTransfer(const std::string& digest,
                          std::function<absl::StatusOr<CachedRef>(const std::stop_token&)> move) {
  if (closed_) return;
  Transfer& transfer = transfers_[digest];
  transfer.thread = std::jthread(
      [this, digest, move = std::move(move), cancel = transfer.cancel.get_token()]() mutable {
        absl::StatusOr<CachedRef> moved = std::exchange(move, nullptr)(cancel);
        std::jthread previous;
        const absl::MutexLock lock(mutex_);
        previous =
            std::exchange(ended_transfer_, std::move(transfers_.extract(digest).mapped().thread));
        if (const CachedRef fetched = moved.value_or(nullptr)) {
          cache_.Keep(fetched);
          for (const auto& [id, slot] : open_) slot->Wake();
        }
        core_.EndTransfer(digest, moved.status(), absl::Now());
      });
}

void Agent::Fetch(const std::string& digest, const std::optional<worker::v1::Peer>& source) {
  StartTransfer(
      digest,
      [this, digest, source,
       scheduler = scheduler_](const std::stop_token& cancel) -> absl::StatusOr<CachedRef> {
        LINEAL_ASSIGN_OR_RETURN(Connection connection,
                                source ? ConnectToPeer(*source, scheduler.encrypted) : scheduler);
        const absl::StatusOr<FolderRef> folder =
            FolderClient(std::move(connection), options_.link, cancel).Get(digest, cache_.store());
        if (folder.ok()) return CachedFolder::Of(*folder);
        if (absl::IsResourceExhausted(folder.status())) {
          const absl::MutexLock lock(mutex_);
          NoteFullDisk(folder.status().message());
        } else if (source) {
          Complain("fetch from the worker at " + source->address(), folder.status());
        } else if (!absl::IsNotFound(folder.status())) {
          Complain("fetch from the archive", folder.status());
        }
        return folder.status();
      });
}

void Agent::Upload(const std::string& digest) {
  StartTransfer(digest,
                [this, cached = cache_.Find(digest), scheduler = scheduler_](
                    const std::stop_token& cancel) -> absl::StatusOr<CachedRef> {
                  absl::Status sent =
                      FolderClient(scheduler, options_.link, cancel)
                          .Put(cached->folder->files(), cached->manifest, cached->stamp);
                  if (absl::IsDataLoss(sent)) Discard(cached);
                  if (sent.ok()) return nullptr;
                  Complain("send a checkpoint to the archive", sent);
                  return sent;
                });
}

void Agent::CancelTransfer(const std::string& digest) {
  if (transfers_.contains(digest)) transfers_.at(digest).cancel.request_stop();
}

void Agent::Drop(const std::string& digest) { cache_.Drop(digest); }

}  // namespace lineal
