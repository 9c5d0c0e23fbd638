#include "scheduler/core/placer.h"

#include <algorithm>

namespace lineal {
namespace {

double Weight(const v1::Resources& resources) {
  return resources.gpus() > 0 ? resources.gpus() : resources.cpus();
}

bool HasFixedParams(const SlotState& slot, const v1::Segment& segment) {
  return std::all_of(slot.fixed_params.begin(), slot.fixed_params.end(), [&](const auto& fixed) {
    return Equal(fixed.second, segment.params().at(fixed.first));
  });
}

// A new process costs more than a transfer.
int64_t TakeCheapest(StudyRun& run, int64_t worker, const SlotState& slot) {
  return run.pending().TakeNext([&](int64_t id) {
    const v1::Segment& segment = run.segment(id);
    const bool fetches =
        segment.parent() != 0 &&
        !run.holds().copies().Holders(segment.parent_checkpoint()).contains(worker);
    return 2 * !HasFixedParams(slot, segment) + fetches;
  });
}

}  // namespace

void Placer::Account(const Studies& studies, const Workers& workers, absl::Time now) {
  const double seconds = absl::ToDoubleSeconds(std::max(now - accounted_, absl::ZeroDuration()));
  accounted_ = now;
  std::optional<double> least;
  for (auto& [id, share] : shares_) {
    share.total += share.current * seconds;
    least = std::min(least.value_or(share.total), share.total);
  }
  std::map<int64_t, Share> shares;
  for (const auto& [id, run] : studies) {
    if (run->study().state() != v1::Study::STATE_RUNNING) continue;
    // A newcomer is owed nothing for the time before it came.
    shares[id].total = shares_.contains(id) ? shares_[id].total : least.value_or(0);
  }
  for (const auto& [id, worker] : workers) {
    for (const auto& [slot_id, slot] : worker.slots) {
      if (!slot.attempts.empty() && shares.contains(slot.study)) {
        shares[slot.study].current += Weight(slot.resources);
      }
    }
  }
  shares_ = std::move(shares);
}

void Placer::Place(Studies& studies, Workers& workers, absl::Time now) {
  Account(studies, workers, now);
  reserved_.clear();
  std::vector<StudyRun*> wanting;
  for (const auto& [id, run] : studies) {
    if (run->WantsSlot()) wanting.push_back(run.get());
  }
  while (!wanting.empty()) {
    StudyRun& run = **std::ranges::min_element(wanting, std::less(), [&](const StudyRun* r) {
      return std::pair(shares_[r->id()].current, shares_[r->id()].total);
    });
    shunned_ = Shunned(workers, run.id(), run.study().spec(), now);
    std::optional<Choice> choice = UseIdleSlot(run, workers, now);
    if (!choice) choice = OpenSlot(run, workers, now);
    if (choice) {
      Begin(*choice, run, workers, now);
    } else if (run.running().empty()) {
      // Otherwise studies with smaller slots would take each bit of room as it comes free.
      const auto suited = std::ranges::find_if(workers, [&](const auto& entry) {
        return entry.second.Suits(run.study().spec()) && !reserved_.contains(entry.first) &&
               !shunned_.contains(entry.first);
      });
      if (suited != workers.end()) reserved_.insert(suited->first);
    }
    if (!choice || !run.WantsSlot()) std::erase(wanting, &run);
  }
}

void Placer::Begin(const Choice& choice, StudyRun& run, Workers& workers, absl::Time now) {
  WorkerState& worker = workers.at(choice.worker);
  SlotState& slot = worker.slots.at(choice.slot);
  slot.segments.clear();
  for (std::optional<int64_t> segment = choice.segment; segment;
       segment = run.pending().TakeMemberOf(run.segment(*segment).group())) {
    const int64_t attempt = run.Begin(*segment, worker.offer().name(), now);
    slot.attempts[*segment] = attempt;
    slot.segments.push_back(*segment);
    worker.tasks[attempt] = {run.id(), *segment, choice.slot};
  }
  worker.needs_plan = true;
  shares_[run.id()].current += Weight(slot.resources);
  for (auto& [id, other] : workers) {
    const auto streak = other.streaks.find(run.id());
    if (streak == other.streaks.end()) continue;
    if (slot.attempts.contains(streak->second.retry.value_or(0))) streak->second.retry.reset();
  }
}

std::optional<Placer::Choice> Placer::UseIdleSlot(StudyRun& run, Workers& workers,
                                                  absl::Time now) const {
  std::optional<Choice> spare;
  for (auto& [worker_id, worker] : workers) {
    for (auto& [slot_id, slot] : worker.slots) {
      if (slot.study != run.id() || !slot.attempts.empty()) continue;
      if (shunned_.contains(worker_id) || !worker.Trouble().empty()) break;
      if (reserved_.contains(worker_id) && slot.MayBeClosed(now)) continue;
      for (const int64_t segment : slot.segments) {
        if (const std::optional<int64_t> child = run.pending().TakeChildOf(segment)) {
          return Choice{worker_id, slot_id, *child};
        }
      }
      if (!spare) spare = Choice{worker_id, slot_id};
    }
  }
  if (spare) {
    const SlotState& slot = workers.at(spare->worker).slots.at(spare->slot);
    spare->segment = TakeCheapest(run, spare->worker, slot);
  }
  return spare;
}

std::optional<Placer::Choice> Placer::OpenSlot(StudyRun& run, Workers& workers, absl::Time now) {
  struct Offer {
    int64_t worker;
    std::set<int64_t> closing;
    std::vector<int> gpus;
    std::pair<size_t, size_t> cost;  // Slots closed, then neighbours.
  };
  const v1::StudySpec& spec = run.study().spec();
  std::optional<Offer> best;
  for (const auto& [worker_id, worker] : workers) {
    if (reserved_.contains(worker_id) || shunned_.contains(worker_id) || !worker.Suits(spec))
      continue;
    std::set<int64_t> closing;
    std::optional<std::vector<int>> gpus = worker.FindRoom(spec.resources(), closing);
    for (auto slot = worker.slots.begin(); !gpus && slot != worker.slots.end(); ++slot) {
      if (!slot->second.MayBeClosed(now)) continue;
      closing.insert(slot->first);
      gpus = worker.FindRoom(spec.resources(), closing);
    }
    const std::pair cost(closing.size(), worker.slots.size());
    if (gpus && (!best || cost < best->cost)) best = Offer{worker_id, closing, *gpus, cost};
  }
  if (!best) return std::nullopt;
  WorkerState& worker = workers.at(best->worker);
  for (const int64_t slot : best->closing) worker.slots.erase(slot);
  // From the clock, so that no earlier scheduler has used it.
  last_slot_ = std::max(last_slot_ + 1, absl::ToUnixMicros(now));
  const SlotState& slot = worker.slots[last_slot_] = {
      .study = run.id(), .resources = spec.resources(), .gpus = best->gpus, .opened = now};
  return Choice{best->worker, last_slot_, TakeCheapest(run, best->worker, slot)};
}

}  // namespace lineal
