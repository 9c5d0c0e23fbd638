#ifndef LINEAL_TESTS_SIMULATION_WIRE_H_
#define LINEAL_TESTS_SIMULATION_WIRE_H_

#include <array>

#include "lineal/worker/v1/worker_service.pb.h"
#include "tests/simulation/world.h"

namespace lineal::simulation {

// A connection between a worker and the scheduler. Messages keep their order, but may be late or
// come twice. Once it is broken they are lost, and each end finds out in its own time.
class Wire : public std::enable_shared_from_this<Wire> {
 public:
  enum End { kScheduler, kWorker };

  struct Plug {
    std::weak_ptr<void> life;
    std::function<void()> on_break;
  };

  // While `cut_until` lies ahead, nothing gets through.
  Wire(World& world, std::shared_ptr<absl::Time> cut_until)
      : world_(world), cut_until_(std::move(cut_until)) {}

  void Send(worker::v1::Report report) {
    Carry(kScheduler, [this, report = std::move(report)] { on_report(report); });
  }
  void Send(worker::v1::Orders orders) {
    Carry(kWorker, [this, orders = std::move(orders)] { on_orders(orders); });
  }

  // What is under way may still arrive, until its receiver finds out.
  void Break() {
    if (std::exchange(broken_, true)) return;
    for (const End end : {kScheduler, kWorker}) {
      const auto delay = world_.Strikes(0.1) ? world_.UpTo(absl::Seconds(15)) : world_.Latency();
      world_.After(delay, [self = shared_from_this(), end] {
        self->knows_[end] = true;
        if (!self->plugs[end].life.expired()) self->plugs[end].on_break();
      });
    }
  }

  std::array<Plug, 2> plugs;
  std::function<void(const worker::v1::Report&)> on_report;
  std::function<void(const worker::v1::Orders&)> on_orders;

 private:
  void Carry(End to, std::function<void()> deliver) {
    if (broken_) return;
    arrival_[to] = std::max(arrival_[to], std::max(world_.now(), *cut_until_) + world_.Latency());
    const bool twice = world_.Strikes(0.03);
    world_.tally["duplicate messages"] += twice;
    world_.After(arrival_[to] - world_.now(),
                 [self = shared_from_this(), to, twice, deliver = std::move(deliver)] {
                   for (int copy = 0; copy <= twice; ++copy) {
                     if (!self->knows_[to] && !self->plugs[to].life.expired()) deliver();
                   }
                 });
  }

  World& world_;
  const std::shared_ptr<absl::Time> cut_until_;
  std::array<absl::Time, 2> arrival_;
  std::array<bool, 2> knows_ = {};
  bool broken_ = false;
};

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_WIRE_H_
