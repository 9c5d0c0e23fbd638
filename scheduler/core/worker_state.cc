#include "scheduler/core/worker_state.h"

#include <algorithm>
#include <cmath>

#include "common/offer.h"

namespace lineal {
namespace {

// So sharing a slot between studies costs at most a tenth of its time.
constexpr int kStartupsPerTurn = 10;

}  // namespace

bool SlotState::MayBeClosed(absl::Time now) const {
  const absl::Duration cost = startup.value_or(absl::ZeroDuration());
  return attempts.empty() && (now - opened >= kStartupsPerTurn * cost || now - idle_since >= cost);
}

std::string WorkerState::Trouble() const {
  if (link == 0) return "is not connected";
  if (draining) return "is leaving";
  return disk_trouble.empty() ? "" : "has a full disk: " + disk_trouble;
}

std::string WorkerState::Unfitness(const v1::StudySpec& spec) const {
  const std::string& only = offer().study();
  if (!only.empty() && only != spec.name()) return "serves only " + only;
  return Shortfall(offer(), spec.resources());
}

std::string WorkerState::Objection(const v1::StudySpec& spec) const {
  const std::string unfitness = Unfitness(spec);
  return unfitness.empty() ? Trouble() : unfitness;
}

SlotState* WorkerState::SlotOf(int64_t attempt) {
  const Task& task = tasks.at(attempt);
  const auto slot = slots.find(task.slot);
  if (slot == slots.end()) return nullptr;
  const auto current = slot->second.attempts.find(task.segment);
  const bool has_it = current != slot->second.attempts.end() && current->second == attempt;
  return has_it ? &slot->second : nullptr;
}

std::set<int64_t> Shunned(const Workers& workers, int64_t study, const v1::StudySpec& spec,
                          absl::Time now) {
  std::set<int64_t> aside, retrying;
  for (const auto& [id, worker] : workers) {
    if (!worker.streaks.contains(study) || !worker.Suits(spec)) continue;
    if (worker.IsSetAside(study, now)) {
      aside.insert(id);
    } else if (worker.streaks.at(study).retry) {
      retrying.insert(id);
    }
  }
  if (aside.empty() && retrying.empty()) return {};
  const size_t suited =
      std::ranges::count_if(workers, [&](const auto& entry) { return entry.second.Suits(spec); });
  if (aside.size() == suited) return {};
  if (aside.size() + retrying.size() < suited) aside.merge(retrying);
  return aside;
}

std::optional<std::vector<int>> WorkerState::FindRoom(const v1::Resources& resources,
                                                      const std::set<int64_t>& closing) const {
  const worker::v1::Offer& offer = hello.offer();
  int count = 1;
  int cpus = resources.cpus();
  double memory_gb = resources.memory_gb();
  std::vector<double> used(offer.gpus());
  for (const auto& [id, slot] : slots) {
    if (closing.contains(id)) continue;
    ++count;
    cpus += slot.resources.cpus();
    memory_gb += slot.resources.memory_gb();
    for (const int gpu : slot.gpus) used[gpu] += std::min(slot.resources.gpus(), 1.0);
  }
  if (offer.slots() > 0 ? count > offer.slots() : cpus > offer.cpus()) return std::nullopt;
  if (memory_gb > offer.memory_gb()) return std::nullopt;

  // The emptiest ones, so that fractions share a GPU only when they have to.
  std::vector<int> gpus;
  for (int gpu = 0; gpu < offer.gpus(); ++gpu) {
    if (GpuSuits(offer, gpu, resources)) gpus.push_back(gpu);
  }
  std::ranges::stable_sort(gpus, {}, [&](int gpu) { return used[gpu]; });
  const auto wanted = static_cast<size_t>(std::ceil(resources.gpus()));
  if (wanted > gpus.size()) return std::nullopt;
  gpus.resize(wanted);
  if (wanted > 0 && used[gpus.back()] + std::min(resources.gpus(), 1.0) > 1 + 1e-6) {
    return std::nullopt;
  }
  return gpus;
}

}  // namespace lineal
