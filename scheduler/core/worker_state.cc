#include "scheduler/core/worker_state.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lineal {
namespace {

// So sharing a slot between studies costs at most a tenth of its time.
constexpr int kStartupsPerTurn = 10;

}  // namespace

bool SlotState::MayBeClosed(absl::Time now) const {
  const absl::Duration cost = startup.value_or(absl::ZeroDuration());
  return attempt == 0 && (now - opened >= kStartupsPerTurn * cost || now - idle_since >= cost);
}

bool WorkerState::Suits(const v1::StudySpec& spec) const {
  return (offer.study().empty() || offer.study() == spec.name()) &&
         (offer.slots() > 0 || offer.cpus() >= spec.resources().cpus()) &&
         offer.gpus() >= spec.resources().gpus();
}

std::optional<std::vector<int>> WorkerState::FindRoom(const v1::Resources& resources,
                                                      const std::set<int64_t>& closing) const {
  int count = 1;
  int cpus = resources.cpus();
  std::vector<double> used(offer.gpus());
  for (const auto& [id, slot] : slots) {
    if (closing.contains(id)) continue;
    ++count;
    cpus += slot.resources.cpus();
    for (const int gpu : slot.gpus) used[gpu] += std::min(slot.resources.gpus(), 1.0);
  }
  if (offer.slots() > 0 ? count > offer.slots() : cpus > offer.cpus()) return std::nullopt;

  // The emptiest ones, so that fractions share a GPU only when they have to.
  std::vector<int> gpus(used.size());
  std::iota(gpus.begin(), gpus.end(), 0);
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
