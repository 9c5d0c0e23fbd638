// A study's life in the core: failures, clean-up, stopping, and sharing a worker.
#include "absl/strings/str_cat.h"
#include "common/failure.h"
#include "scheduler/policy/groups.h"
#include "tests/support/simulation.h"

namespace lineal {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using v1::Failure;
using Weights = Simulation::Weights;

const std::string kPbt = "algorithm: pbt\npopulation: 4\nsteps: 50\nperturbation_interval: 10\n";

Failure Crash() { return MakeFailure(Failure::KIND_ERROR, Failure::PHASE_TRAIN, "crash"); }

absl::Status Resume(Simulation& simulation) {
  return simulation.Call([](Core& core, absl::Time now) { return core.Resume("study", now); });
}

TEST(Failures, TrialIsReplacedFromThePopulationAfterItsRetries) {
  Simulation simulation(2);
  int attempts = 0;
  simulation.fault = [&](const v1::Segment& s) -> std::optional<Failure> {
    if (s.trial() != 1 || s.start_step() != 20 || s.replacements() > 0) return std::nullopt;
    ++attempts;
    return Crash();
  };
  simulation.Submit(JobText(kPbt));
  EXPECT_EQ(simulation.Run().trained_steps(), 200);
  EXPECT_EQ(attempts, 3);
  EXPECT_THAT(simulation.Decisions(), testing::Contains(testing::Property(
                                          &v1::Decision::action, v1::Decision::ACTION_REPLACE)));
}

TEST(Failures, StudyThatCannotWorkFailsAfterAFewTrialsAndCanBeResumed) {
  Simulation simulation(2);
  bool broken = true;
  simulation.fault = [&](const v1::Segment&) {
    return broken ? std::optional(Crash()) : std::nullopt;
  };
  simulation.Submit(JobText("algorithm: pbt\npopulation: 100\nsteps: 1"));
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.state(), v1::Study::STATE_FAILED);
  EXPECT_LT(study.failed_attempts(), 16);
  broken = false;
  ASSERT_EQ(Resume(simulation), absl::OkStatus());
  EXPECT_EQ(simulation.Run().trained_steps(), 100);
}

TEST(Failures, OutOfMemoryHalvesOnlyThePhaseThatFailedAndUsesNoRetry) {
  Simulation simulation(2);
  simulation.fault = [&](const v1::Segment&) -> std::optional<Failure> {
    const int limit = simulation.Study().max_eval_batch_size();
    Failure failure = MakeFailure(Failure::KIND_OUT_OF_MEMORY, Failure::PHASE_EVALUATE, "full");
    failure.set_batch_size(limit == 0 ? 512 : limit);
    return failure.batch_size() > 16 ? std::optional(failure) : std::nullopt;
  };
  simulation.Submit(JobText("algorithm: pbt\npopulation: 1\nsteps: 10\nmax_retries: 0"));
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.state(), v1::Study::STATE_FINISHED);
  EXPECT_EQ(study.max_eval_batch_size(), 16);
  EXPECT_EQ(study.max_micro_batch_size(), 0);
}

TEST(Precision, IsChosenOnceForUnlikeWorkers) {
  Simulation simulation(2);
  v1::StudySpec spec = Spec(JobText(kPbt));
  spec.mutable_trainer()->set_precision("auto");
  int results = 0;
  simulation.precision = [&](const v1::Segment&) { return ++results == 2 ? "fp16" : "bf16"; };
  ASSERT_EQ(
      simulation.Call([&](Core& core, absl::Time now) { return core.Create(spec, {}, "", now); }),
      absl::OkStatus());
  simulation.Step();
  simulation.Step();
  EXPECT_EQ(simulation.Study().committed_segments(), 1);
  EXPECT_EQ(simulation.plan().jobs(0).spec().trainer().precision(), "bf16");
  simulation.Restart();
  EXPECT_EQ(simulation.plan().jobs(0).spec().trainer().precision(), "bf16");
  EXPECT_EQ(simulation.Run().trained_steps(), 200);
  EXPECT_EQ(simulation.Study().failed_attempts(), 0);
}

TEST(Rounds, StatusSaysWhatTheRoundWaitsFor) {
  Simulation simulation(2);
  simulation.stalls = [](const v1::Segment& segment) { return segment.trial() == 2; };
  simulation.Submit(JobText(kPbt));
  EXPECT_EQ(simulation.Run().reason(), "The round is waiting for trial 2 on worker.");
}

TEST(Checkpoints, FollowThePopulationNotTheRounds) {
  Simulation simulation(2);
  simulation.Submit(JobText("algorithm: pbt\nsteps: 200\nperturbation_interval: 1"));
  size_t peak = 0;
  while (simulation.Step()) peak = std::max(peak, simulation.checkpoints());
  EXPECT_EQ(simulation.Study().trained_steps(), 1600);
  EXPECT_LE(peak, 2 * 8 + 1);
}

TEST(Checkpoints, BestEverAndRunnersUpOutliveTheirTrials) {
  Simulation simulation(2);
  simulation.train = [](const v1::Segment& segment, Weights& weights) {
    weights = {static_cast<double>(segment.id())};
    if (segment.end_step() == 20) return 1.0 + segment.trial();
    return 100.0 - segment.trial();
  };
  simulation.Submit(JobText(kPbt + "keep_checkpoints: 2"));
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.best().step(), 20);
  EXPECT_EQ(simulation.History(-1, true).size(), 20);
  EXPECT_THAT(study.next_best(), ElementsAre(testing::Property(&v1::Best::score, 2),
                                             testing::Property(&v1::Best::score, 3)));
  EXPECT_TRUE(simulation.Holds(study.best().checkpoint()));
  EXPECT_EQ(simulation.checkpoints(), 4 + 3);
}

TEST(StopRules, TargetScoreEndsTheStudyAtTheEndOfItsRound) {
  Simulation simulation(2);
  simulation.train = [](const v1::Segment& s, Weights&) { return 100.0 - s.end_step(); };
  simulation.Submit(JobText(kPbt + "stop: {score: 80}"));
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.state(), v1::Study::STATE_FINISHED);
  EXPECT_EQ(study.trained_steps(), 80);
  EXPECT_THAT(study.reason(), HasSubstr("target of 80"));
  ASSERT_EQ(Resume(simulation), absl::OkStatus());
  EXPECT_EQ(simulation.Run().trained_steps(), 200);
  EXPECT_THAT(Resume(simulation), FailsWith("Nothing is left"));
}

TEST(StopRules, PlateauCountsFromTheBestStep) {
  Simulation simulation(2);
  simulation.train = [](const v1::Segment& s, Weights&) { return std::abs(s.end_step() - 20.0); };
  simulation.Submit(JobText(kPbt + "stop: {plateau: 20}"));
  EXPECT_EQ(simulation.Run().trained_steps(), 4 * 40);
}

TEST(StopRules, WallTimeCountsAcrossARestartAndDropsRunningSegments) {
  Simulation simulation(2);
  simulation.Submit(JobText(kPbt + "stop: {wall_time: 6s}"));
  for (int i = 0; i < 3; ++i) simulation.Step();
  simulation.Restart();
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.state(), v1::Study::STATE_FINISHED);
  EXPECT_EQ(study.active_seconds(), 6);
  EXPECT_EQ(study.running_segments(), 0);
  EXPECT_LE(study.committed_segments(), 6);
  ASSERT_EQ(simulation.Extend(60), absl::OkStatus());
  EXPECT_EQ(simulation.Run().trained_steps(), 240);
}

TEST(Extend, KeepsThePastScheduleAndRefusesAShorterLength) {
  Simulation simulation(2);
  std::set<std::pair<int64_t, int64_t>> spans;
  simulation.train = [&](const v1::Segment& segment, Weights&) {
    spans.emplace(segment.end_step(), segment.total_steps());
    return 1;
  };
  simulation.Submit(JobText("algorithm: pbt\nsteps: 500\nperturbation_interval: 200"));
  simulation.Run();
  EXPECT_THAT(simulation.Extend(500), FailsWith("above the present one, 500 steps"));
  for (int retry = 0; retry < 2; ++retry) ASSERT_EQ(simulation.Extend(800), absl::OkStatus());
  EXPECT_EQ(simulation.Run().trained_steps(), 8 * 800);
  using testing::Pair;
  EXPECT_THAT(spans, ElementsAre(Pair(200, 500), Pair(400, 500), Pair(500, 500), Pair(600, 800),
                                 Pair(800, 800)));
}

TEST(Extend, LengthensTheLongestRunsThatAreLeft) {
  Simulation simulation(2);
  simulation.train = [](const v1::Segment& s, Weights&) {
    return std::abs(Param(s, "steps") - 30);
  };
  simulation.Submit(JobText(R"(algorithm: pbt
population: 3
perturbation_interval: 10
steps: {grid: [5, 30, 50]})"));
  EXPECT_EQ(simulation.Run().trained_steps(), 5 + 30 + 30);
  ASSERT_EQ(simulation.Extend(40), absl::OkStatus());
  EXPECT_EQ(simulation.Run().trained_steps(), 5 + 40 + 40);
}

TEST(Groups, HaveEqualStepsAndImmutableValues) {
  const auto spec = Spec(JobText(R"(algorithm: pbt
population: 7
steps: 10
space: {width: {grid: [1, 2], mutable: false}, learning_rate: {uniform: [0, 1]}})"));
  const Timeline timeline(spec, 0);
  const Space space = *Space::Create(spec, timeline);
  std::vector<Move> moves = PolicyFor("pbt").Start({spec, space, timeline});
  FormGroups({spec, space, timeline}, 3, moves);
  std::vector<int64_t> groups(moves.size());
  std::ranges::transform(moves, groups.begin(), [](const Move& m) { return m.next->group(); });
  EXPECT_THAT(groups, ElementsAre(1, 2, 1, 2, 1, 2, 7));
}

TEST(Sharing, ALateStudyGetsHalfOfTheWorker) {
  Simulation simulation(4);
  const std::string job = "algorithm: pbt\npopulation: 64\nsteps: 100";
  simulation.Submit(JobText(job));
  for (int i = 0; i < 100; ++i) simulation.Step();
  simulation.Submit(JobText(job, "late"));
  for (int i = 0; i < 200; ++i) simulation.Step();
  EXPECT_NEAR(simulation.Study("late").committed_segments(), 100, 20);
}

TEST(Sharing, SmallSlotsDoNotStarveALargeOne) {
  Simulation simulation(4);
  simulation.Submit(JobText("algorithm: pbt\npopulation: 64\nsteps: 100"));
  simulation.Submit(JobText(kPbt + "resources: {cpus: 4}", "large"));
  for (int i = 0; i < 200; ++i) simulation.Step();
  EXPECT_EQ(simulation.Study("large").state(), v1::Study::STATE_FINISHED);
}

TEST(Sharing, GpusAreGivenWholeSeveralOrInFractions) {
  const auto placed = [](const std::string& gpus) {
    Simulation simulation(64, 0, 4);
    simulation.Submit(JobText("steps: 100\nresources: {gpus: " + gpus + "}"));
    std::vector<std::vector<int>> slots;
    for (const auto& slot : simulation.plan().slots()) {
      slots.emplace_back(slot.gpus().begin(), slot.gpus().end());
    }
    return slots;
  };
  using Slots = std::vector<std::vector<int>>;
  EXPECT_EQ(placed("1"), Slots({{0}, {1}, {2}, {3}}));
  EXPECT_EQ(placed("2"), Slots({{0, 1}, {2, 3}}));
  EXPECT_EQ(placed("0.5"), Slots({{0}, {1}, {2}, {3}, {0}, {1}, {2}, {3}}));
  EXPECT_EQ(placed("5"), Slots());
}

}  // namespace
}  // namespace lineal
