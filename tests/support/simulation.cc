#include "tests/support/simulation.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "common/series.h"
#include "common/status.h"
#include "common/text.h"
#include "storage/history.h"

namespace lineal {
namespace {

constexpr int64_t kLink = 1;

double RateOf(const v1::Segment& segment) {
  return segment.params().contains(kLearningRate) ? Param(segment, "learning_rate") : 0;
}

// The weights remember every rate that they were trained with.
double Train(const v1::Segment& segment, Simulation::Weights& weights) {
  weights.resize(1, static_cast<double>(segment.seed() % 1000) / 1e4);
  weights[0] +=
      std::abs(std::log(RateOf(segment) / 1e-3)) / static_cast<double>(segment.end_step());
  return weights[0] + 100 / static_cast<double>(segment.end_step());
}

}  // namespace

Simulation::Simulation(int slots, int64_t seed, int gpus) : train(Train), random_({seed}) {
  offer_.set_name("worker");
  offer_.set_cpus(slots);
  offer_.set_gpus(gpus);
  Restart();
}

void Simulation::Restart() {
  core_.reset();
  db_.reset();
  db_.emplace(*Database::Open(folder_.path / "lineal.db"));
  db_->sql().RunScript("PRAGMA synchronous = OFF");
  core_.emplace(*db_, absl::InfiniteDuration() / 2);
  plan_.Clear();
  last_event_ = 0;
  ABSL_CHECK_OK(Call([&](Core& core, absl::Time now) {
    LINEAL_RETURN_IF_ERROR(core.Load(archive_, now));
    worker::v1::Report report;
    *report.mutable_hello()->mutable_offer() = offer_;
    report.mutable_hello()->set_transient(true);
    core.HandleReport(kLink, report, now);
    return absl::OkStatus();
  }));
  worker::v1::Event event;
  event.mutable_inventory();
  Send(event);
}

absl::Status Simulation::Call(const std::function<absl::Status(Core&, absl::Time)>& change) {
  db_->Begin();
  absl::Status status = change(*core_, now_);
  Effects effects = core_->Settle(now_);
  ABSL_CHECK_OK(db_->Commit());
  for (const auto& [digest, keep] : effects.keep) {
    if (!keep) archive_.erase(digest);
    if (keep) archive_.insert(digest);
  }
  if (effects.orders[kLink].has_plan()) plan_ = effects.orders[kLink].plan();
  if (plan_.uploads().empty()) return status;
  ABSL_CHECK_OK(Call([&](Core& core, absl::Time) {
    for (const std::string& digest : plan_.uploads()) core.copies().AddToArchive(digest);
    return absl::OkStatus();
  }));
  return status;
}

void Simulation::Submit(const std::string& job) {
  ABSL_CHECK_OK(
      Call([&](Core& core, absl::Time now) { return core.Create(Spec(job), {}, "", now); }));
}

absl::Status Simulation::Extend(int64_t steps) {
  v1::ExtendStudyRequest request;
  request.set_study("study");
  request.set_steps(steps);
  return Call([&](Core& core, absl::Time now) { return core.Extend(request, now); });
}

void Simulation::Send(const worker::v1::Event& event) {
  ABSL_CHECK_OK(Call([&](Core& core, absl::Time now) {
    worker::v1::Report report;
    report.set_first_event(++last_event_);
    *report.add_events() = event;
    core.HandleReport(kLink, report, now);
    return absl::OkStatus();
  }));
}

void Simulation::Serve(const worker::v1::Attempt& attempt) {
  const v1::Segment& segment = attempt.segment();
  worker::v1::Event event;
  event.set_attempt(attempt.id());
  if (segment.end_step() == 0) {
    event.mutable_ready()->set_steps_per_epoch(steps_per_epoch);
    return Send(event);
  }
  served_.insert(attempt.id());
  Weights weights;
  if (segment.parent() != 0) {
    EXPECT_TRUE(Holds(segment.parent_checkpoint())) << segment.ShortDebugString();
    weights = saved_.at(segment.parent_checkpoint());
  }
  const std::optional<v1::Failure> failure = fault(segment);
  for (const std::string name : {"own_step", "rate"}) {
    v1::Series& series = *event.mutable_metrics()->add_series();
    series.set_name(name);
    series.set_first_step(segment.start_step() + 1);
    for (int64_t step = segment.start_step() + 1; step <= segment.end_step(); ++step) {
      series.add_values(failure          ? -1
                        : name == "rate" ? RateOf(segment)
                                         : static_cast<double>(step));
    }
  }
  Send(event);
  if (failure) {
    *event.mutable_failure() = *failure;
    return Send(event);
  }
  trial::v1::Candidate& raw = *event.mutable_result()->mutable_finish()->add_candidates();
  raw.set_name("raw");
  event.mutable_result()->mutable_finish()->mutable_execution()->set_precision(precision(segment));
  (*raw.mutable_metrics())["score"] = train(segment, weights);
  std::string digest = absl::StrCat(segment.end_step());
  for (const double weight : weights) absl::StrAppend(&digest, " ", ExactText(weight));
  saved_[digest] = weights;
  event.mutable_result()->add_checkpoints(digest);
  Send(event);
}

bool Simulation::Step() {
  std::vector<worker::v1::Attempt> ready;
  for (const worker::v1::Slot& slot : plan_.slots()) {
    for (const worker::v1::Attempt& attempt : slot.attempts()) {
      if (!served_.contains(attempt.id()) && !stalls(attempt.segment())) ready.push_back(attempt);
    }
  }
  if (ready.empty()) return false;
  now_ += absl::Seconds(1);
  Serve(ready[random_.Below(std::ssize(ready))]);
  return true;
}

v1::Study Simulation::Run() {
  while (Step()) {
  }
  return Study();
}

v1::Study Simulation::Study(const std::string& name) { return FindStudy(db_->sql(), name)->study; }

std::vector<v1::Trial> Simulation::Trials() {
  return ReadTrials(db_->sql(), FindStudy(db_->sql(), "study")->id, 0, -1);
}

std::vector<v1::Decision> Simulation::Decisions() {
  std::vector<v1::Decision> all;
  const int64_t study = FindStudy(db_->sql(), "study")->id;
  for (int64_t cursor = 0;;) {
    const std::vector<v1::Decision> page = ReadDecisions(db_->sql(), study, std::nullopt, cursor);
    if (page.empty()) return all;
    all.insert(all.end(), page.begin(), page.end());
  }
}

std::vector<Simulation::Row> Simulation::History(int trial, bool lineage, const std::string& name) {
  v1::ReadHistoryRequest request;
  request.set_study(name);
  request.set_best(trial < 0);
  request.set_trial(trial);
  request.set_lineage(lineage);
  request.add_metrics("own_step");
  request.add_metrics("rate");
  std::vector<Row> rows;
  ABSL_CHECK_OK(ReadHistory(db_->sql(), request, true, [&](const v1::ReadHistoryResponse& part) {
    if (!part.has_segment()) return absl::OkStatus();
    const std::string params = ShortText(part.segment().params());
    for (int i = 0; i < PointCount(part.series(0)); ++i) {
      rows.push_back({StepAt(part.series(0), i), part.segment().trial(), params});
      EXPECT_EQ(part.series(0).values(i), rows.back().step);
      EXPECT_EQ(part.series(1).values(i), RateOf(part.segment()));
    }
    return absl::OkStatus();
  }));
  return rows;
}

}  // namespace lineal
