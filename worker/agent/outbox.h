#ifndef LINEAL_WORKER_AGENT_OUTBOX_H_
#define LINEAL_WORKER_AGENT_OUTBOX_H_

#include <optional>
#include <span>

#include "absl/synchronization/mutex.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// The events that wait to go to the scheduler, in order. Thread-safe.
class Outbox {
 public:
  // Blocks while the outbox is full, which slows the trial down in turn.
  void Add(worker::v1::Event event) { AddTogether({&event, 1}); }

  // The events are moved from. They reach the scheduler in one report, and so in one transaction.
  void AddTogether(std::span<worker::v1::Event> events) {
    const auto has_room = [this] { return closed_ || bytes_ < kCapacityBytes; };
    const absl::MutexLock lock(mutex_, absl::Condition(&has_room));
    if (closed_) return;
    for (worker::v1::Event& event : events) {
      bytes_ += event.ByteSizeLong();
      *report_.add_events() = std::move(event);
    }
  }

  // All that waits; an empty report after `timeout`; nothing once it is closed and empty.
  std::optional<worker::v1::Report> Take(absl::Duration timeout) {
    const auto has_news = [this] { return closed_ || bytes_ > 0; };
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&has_news), timeout);
    if (closed_ && bytes_ == 0) return std::nullopt;
    bytes_ = 0;
    return std::exchange(report_, {});
  }

  // Tells the scheduler that the worker wants no more attempts.
  void AnnounceDraining() {
    const absl::MutexLock lock(mutex_);
    report_.set_draining(true);
    ++bytes_;
  }

  // Later events are dropped.
  void Close() {
    const absl::MutexLock lock(mutex_);
    closed_ = true;
  }

 private:
  static constexpr size_t kCapacityBytes = 4 << 20;

  absl::Mutex mutex_;
  worker::v1::Report report_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_OUTBOX_H_
