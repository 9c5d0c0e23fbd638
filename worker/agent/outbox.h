#ifndef LINEAL_WORKER_AGENT_OUTBOX_H_
#define LINEAL_WORKER_AGENT_OUTBOX_H_

#include <deque>
#include <span>

#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// A session's events, numbered, from when they happen until the scheduler has stored their effects.
class Outbox {
 public:
  // The events are moved from. They reach the scheduler in one report, and so in one transaction.
  // Returns the number of the last.
  int64_t Add(std::span<worker::v1::Event> events) {
    for (worker::v1::Event& event : events) {
      const size_t bytes = event.ByteSizeLong();
      bytes_ += bytes;
      const bool joins_previous = &event != events.data();
      entries_.push_back({std::move(event), bytes, joins_previous});
    }
    return last();
  }

  // Puts the next events that have not been sent into `report`.
  void Fill(worker::v1::Report& report) {
    report.set_first_event(sent_ + 1);
    for (size_t bytes = 0; sent_ < last(); ++sent_) {
      const Entry& entry = entries_[sent_ - received_];
      if (bytes > 0 && bytes + entry.bytes > kReportBytes && !entry.joins_previous) break;
      bytes += entry.bytes;
      *report.add_events() = entry.event;
    }
  }

  void Acknowledge(int64_t received) {
    for (; received_ < received && !entries_.empty(); ++received_) {
      bytes_ -= entries_.front().bytes;
      entries_.pop_front();
    }
    sent_ = std::max(sent_, received_);
  }

  // For a new connection.
  void SendAgain() { sent_ = received_; }

  bool has_unsent() const { return sent_ < last(); }
  bool empty() const { return entries_.empty(); }
  // Whoever has more to add should wait, which slows the trials down in turn.
  bool full() const { return bytes_ >= kCapacityBytes; }

 private:
  static constexpr size_t kCapacityBytes = 32 << 20;
  static constexpr size_t kReportBytes = 1 << 20;

  struct Entry {
    worker::v1::Event event;
    size_t bytes;
    bool joins_previous;
  };

  int64_t last() const { return received_ + std::ssize(entries_); }

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  int64_t received_ = 0;
  int64_t sent_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_OUTBOX_H_
