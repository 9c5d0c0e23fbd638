#include "tests/simulation/worker_node.h"

#include "common/failure.h"
#include "tests/simulation/training.h"

namespace lineal::simulation {
namespace {

using worker::v1::Event;

constexpr int64_t kStepsPerEpoch = 2;

}  // namespace

WorkerNode::WorkerNode(World& world, HeadNode& head, Directory directory, const std::string& name,
                       int slots, const std::string& predecessor)
    : world_(world), head_(head), directory_(std::move(directory)), core_(*this) {
  hello_.set_id(name);
  hello_.mutable_peer()->set_address(name);
  hello_.mutable_offer()->set_name(name);
  hello_.mutable_offer()->set_cpus(slots);
  if (!predecessor.empty()) hello_.add_predecessors(predecessor);
  After({}, life_, [this] { Connect(); });
}

WorkerNode::~WorkerNode() { BreakConnection(); }

void WorkerNode::After(absl::Duration delay, const std::shared_ptr<void>& life,
                       std::function<void()> what) {
  world_.After(delay, life, [this, what = std::move(what)] {
    what();
    Pump();
  });
}

void WorkerNode::BreakConnection() {
  if (wire_ != nullptr) wire_->Break();
}

void WorkerNode::Connect() {
  wire_ = std::make_shared<Wire>(world_, cut_until_);
  wire_->on_orders = [this](const worker::v1::Orders& orders) {
    world_.tally["sessions resumed"] += !core_.connected() && orders.session() == core_.session();
    core_.Receive(orders, world_.now());
    Pump();
  };
  wire_->plugs[Wire::kWorker] = {life_, [this] {
                                   core_.Disconnect();
                                   After(absl::Milliseconds(200), life_, [this] { Connect(); });
                                 }};
  head_.Accept(wire_);
  worker::v1::Report report;
  *report.mutable_hello() = hello_;
  wire_->Send(std::move(report));
}

// What the threads of a real worker do whenever the core has changed.
void WorkerNode::Pump() {
  if (core_.tick_due() <= world_.now()) core_.Tick(world_.now());
  for (auto& [id, slot] : slots_) TryToStart(slot);
  LookAtLeaving();
  while (core_.report_due() <= world_.now()) wire_->Send(core_.NextReport(world_.now()));
  const absl::Time due = std::min(core_.tick_due(), core_.report_due());
  if (due >= alarm_) return;
  alarm_ = due;
  After(due - world_.now(), life_, [this] { alarm_ = absl::InfiniteFuture(); });
}

void WorkerNode::Leave() {
  if (grace_end_) return;
  ++world_.tally["drains"];
  const absl::Duration grace = world_.UpTo(absl::Seconds(3));
  grace_end_ = world_.now() + grace;
  core_.Drain();
  After(grace, life_, [] {});
  Pump();
}

void WorkerNode::LookAtLeaving() {
  if (!grace_end_ || has_left_) return;
  if (world_.now() < *grace_end_ && !(core_.IsIdle() && core_.HasDelivered())) return;
  core_.StopTraining(world_.now());
  core_.SayFarewell();
  has_left_ = true;
}

void WorkerNode::Deliver(int64_t session, Event event) {
  if (session != core_.session()) return;
  for (const std::string& digest : event.result().checkpoints()) disk[digest] = true;
  core_.Add({&event, 1}, world_.now());
}

void WorkerNode::OpenSlot(int64_t session, const worker::v1::Job& job,
                          const worker::v1::Slot& slot) {
  world_.Expect(!slots_.contains(slot.id()), "a slot is opened twice");
  slots_[slot.id()] = {.job = job, .session = session};
}

void WorkerNode::UpdateSlot(const worker::v1::Slot& slot) {
  Slot& state = slots_.at(slot.id());
  if (slot.attempts().empty()) return;
  state.ready &=
      state.orders.attempts_size() > 0 && state.orders.attempts(0).id() == slot.attempts(0).id();
  state.orders = slot;
}

void WorkerNode::TryToStart(Slot& slot) {
  if (slot.orders.attempts().empty() || slot.orders.attempts(0).id() == slot.served) return;
  const worker::v1::Attempt& attempt = slot.orders.attempts(0);
  Event event;
  event.set_attempt(attempt.id());
  event.mutable_ready()->set_steps_per_epoch(kStepsPerEpoch);
  if (!std::exchange(slot.ready, true)) Deliver(slot.session, event);
  const std::string& parent = attempt.segment().parent_checkpoint();
  if (attempt.segment().end_step() == 0) return;
  if (!parent.empty() && !Serve(parent).ok()) return;
  world_.Expect(attempt.id() > slot.served, "attempt ", attempt.id(), " is trained again");
  slot.served = attempt.id();
  event.mutable_output()->set_study_id(slot.job.study_id());
  event.mutable_output()->set_text(absl::StrCat("attempt ", attempt.id(), "\n"));
  Deliver(slot.session, event);
  std::vector<Event> events = Train(world_, attempt, slot.job.spec().average_weights());
  Proceed(slot, {std::move_iterator(events.begin()), std::move_iterator(events.end())});
}

bool WorkerNode::NoteFullDisk() {
  if (world_.now() >= full_until_) return false;
  ++world_.tally["writes to a full disk"];
  core_.SetDiskTrouble("full");
  After(full_until_ - world_.now(), life_, [this] { core_.SetDiskTrouble(""); });
  return true;
}

// By chance a segment fails only once, which never exhausts its retries.
bool WorkerNode::Crashes(const v1::Segment& segment) {
  return (world_.trainer.fails && segment.start_step() > 0 && IsOneOf(5, segment)) ||
         (segment.failures() == 0 && world_.Strikes(0.02));
}

void WorkerNode::Proceed(Slot& slot, std::deque<Event> events) {
  After(world_.UpTo(absl::Milliseconds(300)), slot.life,
        [this, &slot, events = std::move(events)]() mutable {
          Event event;
          event.set_attempt(slot.served);
          const bool last = events.size() == 1;
          if (const bool crash = Crashes(slot.orders.attempts(0).segment());
              crash || (last && NoteFullDisk())) {
            world_.tally["trial crashes"] += crash;
            *event.mutable_failure() =
                MakeFailure(crash ? v1::Failure::KIND_KILLED : v1::Failure::KIND_LOST, {}, "fault");
            return Deliver(slot.session, event);
          }
          if (!last) {
            Deliver(slot.session, std::move(events.front()));
            events.pop_front();
            return Proceed(slot, std::move(events));
          }
          event.set_trained(true);
          Deliver(slot.session, event);
          // Hashing goes on even if the slot is closed.
          After(world_.UpTo(absl::Milliseconds(100)), life_,
                [this, session = slot.session, result = events.front()] {
                  Deliver(session, result);
                });
        });
}

absl::Status WorkerNode::Serve(const std::string& digest) {
  if (!disk.contains(digest)) return absl::NotFoundError("");
  if (disk.at(digest)) return absl::OkStatus();
  ++world_.tally["damaged copies found"];
  core_.Discard(digest, world_.now());
  After({}, life_, [] {});
  return absl::DataLossError("");
}

void WorkerNode::EndTransfer(const std::string& digest, const absl::Status& status) {
  transfers_.erase(digest);
  cancelled_.erase(digest);
  core_.EndTransfer(digest, status, world_.now());
}

void WorkerNode::Fetch(const std::string& digest, const std::optional<worker::v1::Peer>& source) {
  world_.Expect(transfers_.insert(digest).second, "two transfers of ", digest);
  After(world_.UpTo(absl::Milliseconds(200)), life_, [this, digest, source] {
    WorkerNode* const peer = source ? directory_(source->address()) : nullptr;
    const bool reached = world_.now() >= *cut_until_ && !world_.Strikes(0.05) &&
                         (!source || (peer != nullptr && world_.now() >= peer->hidden_until));
    absl::Status status = absl::UnavailableError("");
    if (cancelled_.contains(digest) && world_.Below(2) == 0) {
      status = absl::CancelledError();
    } else if (reached) {
      status = source ? peer->Serve(digest) : head_.Serve(digest);
    }
    if (status.ok() && NoteFullDisk()) status = absl::ResourceExhaustedError("full");
    if (status.ok()) {
      disk[digest] = true;
      ++world_.tally[source ? "fetches from a worker" : "fetches from the archive"];
    }
    EndTransfer(digest, status);
  });
}

void WorkerNode::Upload(const std::string& digest) {
  world_.Expect(transfers_.insert(digest).second, "two transfers of ", digest);
  world_.Expect(disk.contains(digest), "the upload of ", digest, ", which is not there");
  // Often slower than training, so that the archive lags.
  After(world_.UpTo(absl::Seconds(world_.stormy ? 3 : 0.2)), life_, [this, digest] {
    absl::Status status = Serve(digest);
    if (world_.now() < *cut_until_ || world_.Strikes(0.05))
      status.Update(absl::UnavailableError(""));
    if (!status.ok()) return EndTransfer(digest, status);
    head_.Store(digest, [this, digest, life = std::weak_ptr(life_)](const absl::Status& stored) {
      if (life.expired()) return;
      After(world_.Latency(), life_, [this, digest, stored] { EndTransfer(digest, stored); });
    });
  });
}

}  // namespace lineal::simulation
