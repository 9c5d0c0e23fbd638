// What the scheduler knows of a worker whose lease lasts.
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
  std::map<int64_t, int64_t> attempts;  // By segment; empty while it idles.
  std::vector<int64_t> segments;  // Those of its last attempts, whose states the process holds.
  Params fixed_params;            // Other values cost a new process.
  absl::Time opened;
  std::optional<absl::Duration> startup;
  absl::Time idle_since;
};

// How one study has fared on a worker since its last success there.
struct Streak {
  // So many different segments in a row set the worker aside, for this long.
  static constexpr size_t kSegments = 3;
  static constexpr absl::Duration kPause = absl::Minutes(10);

  bool SetsAside(absl::Time now) const {
    return segments.size() >= kSegments && now - last < kPause;
  }

  std::set<int64_t> segments;  // Those that have failed.
  absl::Time last;
  // The segment that failed last, until it is taken up again, which should be elsewhere.
  std::optional<int64_t> retry;
};

struct WorkerState {
  // An attempt that counts. It outlasts its slot's part in it, until its result comes.
  struct Task {
    int64_t study;
    int64_t segment;
    int64_t slot;
  };

  const worker::v1::Offer& offer() const { return hello.offer(); }

  // Why it takes no attempt of any study for now; empty if it does.
  std::string Trouble() const;
  // Why it could never run the study; empty if it could.
  std::string Unfitness(const v1::StudySpec& spec) const;
  // Either of them.
  std::string Objection(const v1::StudySpec& spec) const;
  bool Suits(const v1::StudySpec& spec) const { return Objection(spec).empty(); }

  bool IsSetAside(int64_t study, absl::Time now) const {
    return streaks.contains(study) && streaks.at(study).SetsAside(now);
  }

  // The GPUs for a new slot, if there is room for one beside the slots that are not `closing`.
  std::optional<std::vector<int>> FindRoom(const v1::Resources& resources,
                                           const std::set<int64_t>& closing) const;

  // Null once the slot has moved on from the attempt.
  SlotState* SlotOf(int64_t attempt);

  worker::v1::Hello hello;
  int64_t link = 0;  // 0 while it is not connected.
  absl::Time lease_end;
  int64_t received = 0;      // The last event that has had its effect.
  int64_t acknowledged = 0;  // The last that it has been told of.
  std::map<int64_t, SlotState> slots;
  std::map<int64_t, Task> tasks;  // By attempt.
  // The studies in the connection's last plan.
  std::set<int64_t> known_studies;
  std::map<int64_t, Streak> streaks;  // By study.
  bool draining = false;
  std::string disk_trouble;
  // What Settle has to do.
  bool needs_plan = true;
  bool needs_receipt = false;
  std::string stored;  // Its session as the database has it.
};

// By their sessions.
using Workers = std::map<int64_t, WorkerState>;

// The workers that are not to be given a study's segments because of their failures. The study is
// never left without one: if it fails everywhere, the fault is its own.
std::set<int64_t> Shunned(const Workers& workers, int64_t study, const v1::StudySpec& spec,
                          absl::Time now);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_WORKER_STATE_H_
