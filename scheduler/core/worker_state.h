// What the scheduler knows of a connected worker.
#ifndef LINEAL_SCHEDULER_CORE_WORKER_STATE_H_
#define LINEAL_SCHEDULER_CORE_WORKER_STATE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/params.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// A share of a worker, with one warm process of one study.
struct SlotState {
  // A slot is not handed to another study before it has earned its start-up, unless it idles.
  bool MayBeClosed(absl::Time now) const;

  int64_t study = 0;
  v1::Resources resources;
  std::vector<int> gpus;
  int64_t attempt = 0;  // 0 while idle.
  int trial = 0;
  int64_t last_segment = 0;  // Whose state the process holds.
  Params fixed_params;       // Other values cost a new process.
  absl::Time opened;
  std::optional<absl::Duration> startup;
  absl::Time idle_since;
};

struct WorkerState {
  // Whether it could run the study if it ran nothing else.
  bool Suits(const v1::StudySpec& spec) const;

  // The GPUs for a new slot, if there is room for one beside the slots that are not `closing`.
  std::optional<std::vector<int>> FindRoom(const v1::Resources& resources,
                                           const std::set<int64_t>& closing) const;

  worker::v1::Offer offer;
  absl::Time last_heard;
  std::map<int64_t, SlotState> slots;
  // The checkpoints that it may have, each with the study that brought it there.
  std::map<std::string, int64_t> checkpoints;
  // The studies in the last orders.
  std::set<int64_t> known_studies;
  bool needs_orders = true;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_WORKER_STATE_H_
