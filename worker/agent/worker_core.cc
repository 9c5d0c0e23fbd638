#include "worker/agent/worker_core.h"

#include <algorithm>
#include <set>

#include "common/failure.h"

namespace lineal {
namespace {

using worker::v1::Event;

constexpr int kHeartbeatsPerLease = 4;
// The receipt for an event that the scheduler has not had to store comes with a heartbeat.
constexpr absl::Duration kLongestHeartbeat = absl::Seconds(5);

}  // namespace

void WorkerCore::BeginSession(int64_t session) {
  CloseSlots({});
  jobs_.clear();
  outbox_ = {};
  session_ = session;
}

void WorkerCore::Receive(const worker::v1::Orders& orders, absl::Time now) {
  if (orders.session() != session_) BeginSession(orders.session());
  heartbeat_ = std::min(absl::Milliseconds(orders.lease_timeout_ms()) / kHeartbeatsPerLease,
                        kLongestHeartbeat);
  outbox_.Acknowledge(orders.received());
  if (!std::exchange(connected_, true)) {
    outbox_.SendAgain();
    Event event;
    event.mutable_inventory();
    for (const auto& folder : folders_) event.mutable_inventory()->add_digests(folder.first);
    const int64_t number = Announce(std::move(event));
    for (auto& folder : folders_) folder.second = number;
  }
  for (const std::string& digest : orders.drop()) {
    // The scheduler has yet to hear of one that has come again, and may then need it.
    if (folders_.contains(digest) && folders_.at(digest) <= orders.received()) Drop(digest);
  }
  if (orders.has_plan()) Follow(orders.plan());
  Pursue(now);
}

void WorkerCore::Disconnect() { connected_ = false; }

void WorkerCore::CloseSlots(const worker::v1::Plan& kept) {
  std::set<int64_t> ids;
  for (const worker::v1::Slot& slot : kept.slots()) ids.insert(slot.id());
  std::erase_if(slots_, [&](const auto& slot) {
    if (!ids.contains(slot.first)) host_.CloseSlot(slot.first);
    return !ids.contains(slot.first);
  });
}

void WorkerCore::Follow(const worker::v1::Plan& plan) {
  uploads_.assign(plan.uploads().begin(), plan.uploads().end());
  if (stopped_) return;
  CloseSlots(plan);
  for (const worker::v1::Job& job : plan.jobs()) jobs_[job.study_id()] = job;
  std::set<int64_t> studies;
  for (const worker::v1::Slot& slot : plan.slots()) {
    studies.insert(slot.study_id());
    if (!slots_.contains(slot.id())) host_.OpenSlot(session_, jobs_.at(slot.study_id()), slot);
    host_.UpdateSlot(slots_[slot.id()] = slot);
  }
  std::erase_if(jobs_, [&](const auto& job) { return !studies.contains(job.first); });
}

void WorkerCore::Pursue(absl::Time now) {
  Transfers::Wanted wanted;
  const auto is_missing = [&](const std::string& digest) {
    return !digest.empty() && !folders_.contains(digest);
  };
  for (const auto& [id, slot] : slots_) {
    for (const worker::v1::Attempt& attempt : slot.attempts()) {
      const std::string& code = jobs_.at(slot.study_id()).code().digest();
      const std::string& parent = attempt.segment().parent_checkpoint();
      if (is_missing(code)) wanted[code];
      if (is_missing(parent)) wanted[parent] = {attempt.sources().begin(), attempt.sources().end()};
    }
  }
  std::erase_if(uploads_, is_missing);
  transfers_.Pursue(wanted, uploads_, connected_, now);
}

absl::Time WorkerCore::report_due() const {
  if (!connected_) return absl::InfiniteFuture();
  return has_news_ || outbox_.has_unsent() ? absl::InfinitePast() : last_report_ + heartbeat_;
}

worker::v1::Report WorkerCore::NextReport(absl::Time now) {
  worker::v1::Report report;
  outbox_.Fill(report);
  report.set_draining(draining_);
  report.set_disk_trouble(disk_trouble_);
  report.set_farewell(farewell_ && !outbox_.has_unsent());
  has_news_ = false;
  last_report_ = now;
  return report;
}

void WorkerCore::Add(std::span<Event> events, absl::Time now) {
  std::vector<std::string> digests;
  for (Event& event : events) {
    // Whoever ends a worker often signals its trials too.
    if (draining_ && event.has_failure()) event.mutable_failure()->set_kind(v1::Failure::KIND_LOST);
    const auto& checkpoints = event.result().checkpoints();
    digests.insert(digests.end(), checkpoints.begin(), checkpoints.end());
  }
  const int64_t number = outbox_.Add(events);
  for (const std::string& digest : digests) folders_[digest] = number;
  if (!digests.empty()) Pursue(now);
}

void WorkerCore::Drop(const std::string& digest) {
  folders_.erase(digest);
  transfers_.Cancel(digest);
  host_.Drop(digest);
}

void WorkerCore::Discard(const std::string& digest, absl::Time now) {
  if (!folders_.contains(digest)) return;
  Drop(digest);
  Event event;
  event.set_damaged(digest);
  Announce(std::move(event));
  Pursue(now);
}

// Gives back the attempts that need a folder for which there is no room.
void WorkerCore::FailFor(const std::string& digest, std::string_view message) {
  for (auto& [id, slot] : slots_) {
    const auto needs_it = [&, study = slot.study_id()](const worker::v1::Attempt& attempt) {
      return attempt.segment().parent_checkpoint() == digest ||
             jobs_.at(study).code().digest() == digest;
    };
    if (!std::ranges::any_of(slot.attempts(), needs_it)) continue;
    Event event;
    event.set_attempt(slot.attempts(0).id());
    *event.mutable_failure() = Lost(message);
    Announce(std::move(event));
    slot.clear_attempts();
  }
}

void WorkerCore::EndTransfer(const std::string& digest, const absl::Status& status,
                             absl::Time now) {
  if (!transfers_.End(digest, status, now)) {
    if (status.ok()) std::erase(uploads_, digest);
  } else if (status.ok()) {
    Event event;
    event.set_fetched(digest);
    folders_[digest] = Announce(std::move(event));
  } else if (absl::IsResourceExhausted(status)) {
    FailFor(digest, status.message());
  }
  Pursue(now);
}

void WorkerCore::SetDiskTrouble(const std::string& trouble) {
  has_news_ |= std::exchange(disk_trouble_, trouble) != trouble;
}

void WorkerCore::Drain() { draining_ = has_news_ = true; }

bool WorkerCore::IsIdle() const {
  return std::ranges::all_of(slots_,
                             [](const auto& slot) { return slot.second.attempts().empty(); });
}

void WorkerCore::StopTraining(absl::Time now) {
  stopped_ = true;
  CloseSlots({});
  Pursue(now);
}

bool WorkerCore::HasDelivered() const {
  return outbox_.empty() && std::ranges::all_of(uploads_, [&](const std::string& digest) {
           return transfers_.IsRefused(digest);
         });
}

void WorkerCore::SayFarewell() { farewell_ = has_news_ = true; }

}  // namespace lineal
