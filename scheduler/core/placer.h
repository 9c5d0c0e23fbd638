#ifndef LINEAL_SCHEDULER_CORE_PLACER_H_
#define LINEAL_SCHEDULER_CORE_PLACER_H_

#include <map>
#include <set>
#include <string>

#include "scheduler/core/study_run.h"
#include "scheduler/core/worker_state.h"

namespace lineal {

// Shares the workers between the studies. The study that has the least at work goes first, and of
// equals the one that has had the least. Where it ends up has no effect on a segment's result.
class Placer {
 public:
  void Place(Studies& studies, Workers& workers, absl::Time now);

 private:
  struct Choice {
    int64_t worker;
    int64_t slot;
    int64_t segment;
  };

  void Account(const Studies& studies, const Workers& workers, absl::Time now);
  void Begin(const Choice& choice, StudyRun& run, Workers& workers, absl::Time now);
  std::optional<Choice> UseIdleSlot(StudyRun& run, Workers& workers, absl::Time now) const;
  std::optional<Choice> OpenSlot(StudyRun& run, Workers& workers, absl::Time now);

  // For each running study: what it has at work, and that summed over time.
  struct Share {
    double current = 0;
    double total = 0;
  };
  std::map<int64_t, Share> shares_;
  absl::Time accounted_ = absl::InfiniteFuture();
  // Workers that are being emptied for a study that needs more than is free.
  std::set<int64_t> reserved_;
  // For the study that is being placed.
  std::set<int64_t> shunned_;
  int64_t last_slot_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_PLACER_H_
