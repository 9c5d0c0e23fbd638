// What a simulated trial computes.
#ifndef LINEAL_TESTS_SIMULATION_TRAINING_H_
#define LINEAL_TESTS_SIMULATION_TRAINING_H_

#include <cmath>

#include "common/params.h"
#include "common/text.h"
#include "lineal/worker/v1/worker_service.pb.h"
#include "tests/simulation/world.h"

namespace lineal::simulation {

// Picks about one segment in `count`, the same ones in every run.
inline bool IsOneOf(int count, const v1::Segment& segment) {
  const int64_t key = segment.seed() + 31 * segment.trial() + 7 * segment.start_step();
  return (key / 3 + segment.replacements()) % count == 0;
}

// One event for each step, and then the result. Each step logs its weight "before" and "after".
inline std::vector<worker::v1::Event> Train(World& world, const worker::v1::Attempt& attempt,
                                            bool average) {
  const v1::Segment& segment = attempt.segment();
  double weight = segment.parent() == 0 || world.trainer.kind == Trainer::kNoBytes
                      ? static_cast<double>(segment.seed() % 1000) / 1000
                      : world.checkpoints.at(segment.parent_checkpoint()).weight;
  const double rate = ToDouble(segment.params().at("learning_rate"));
  const bool stops = world.trainer.stops && IsOneOf(9, segment);
  const int64_t end_step = stops ? segment.start_step() + 1 : segment.end_step();
  std::vector<worker::v1::Event> events;
  for (int64_t step = segment.start_step() + 1; step <= end_step; ++step) {
    worker::v1::Event& event = events.emplace_back();
    event.set_attempt(attempt.id());
    const auto log = [&](const char* name) {
      v1::Series& series = *event.mutable_metrics()->add_series();
      series.set_name(name);
      series.set_first_step(step);
      series.add_values(weight);
    };
    log("before");
    weight = std::abs(std::sin(7 * weight + std::log(rate) + static_cast<double>(step)));
    if (world.trainer.kind == Trainer::kNoisy) weight += world.Uniform() / 10;
    log("after");
  }
  worker::v1::Event& last = events.emplace_back();
  last.set_attempt(attempt.id());
  if (stops) last.mutable_result()->mutable_finish()->set_stopped_at_step(end_step);
  for (const std::string name : {"raw", "averaged"}) {
    if (name != "raw" && !average) break;
    std::string digest = absl::StrCat(name, end_step, "=", ExactText(weight));
    if (world.trainer.kind != Trainer::kSameBytes) absl::StrAppend(&digest, "@", attempt.id());
    if (world.trainer.kind == Trainer::kNoBytes) digest = "empty";
    world.checkpoints.try_emplace(digest, World::Checkpoint{weight, segment.parent_checkpoint()});
    trial::v1::Candidate& candidate = *last.mutable_result()->mutable_finish()->add_candidates();
    candidate.set_name(name);
    (*candidate.mutable_metrics())["score"] = name == "raw" ? weight : (weight + 0.3) / 2;
    last.mutable_result()->add_checkpoints(digest);
  }
  return events;
}

}  // namespace lineal::simulation

#endif  // LINEAL_TESTS_SIMULATION_TRAINING_H_
