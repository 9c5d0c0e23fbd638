// Properties that hold for every algorithm, over seeded random jobs and faults.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/failure.h"
#include "tests/support/simulation.h"

namespace lineal {
namespace {

constexpr int kSeeds = 12;

struct Case {
  std::string job;
  int population;
  int steps;
  int interval;  // 0 if the job gives none.
};

Case RandomCase(const std::string& algorithm, int seed) {
  Random random({seed});
  Case c{.population = static_cast<int>(2 + random.Below(7)),
         .steps = static_cast<int>(1 + random.Below(50)),
         .interval = static_cast<int>(random.Below(3) == 0 ? 0 : 3 + random.Below(12))};
  c.job = absl::StrCat("algorithm: ", algorithm, "\npopulation: ", c.population, "\nseed: ", seed,
                       "\nsteps: ");
  absl::StrAppend(&c.job, random.Below(4) == 0 ? absl::StrCat("{int: [1, ", c.steps, "]}")
                                               : absl::StrCat(c.steps));
  if (c.interval > 0) absl::StrAppend(&c.job, "\nperturbation_interval: ", c.interval);
  if (random.Below(3) == 0 && c.job.find("{int") == std::string::npos) {
    absl::StrAppend(&c.job, "\nbaseline: {keep: ", random.Below(2) ? "true" : "false",
                    ", values: {learning_rate: 0.5, weight_decay: 0, warmup_steps: 0}}");
  }
  c.job = JobText(c.job);
  return c;
}

// Some segments diverge, by a rule that does not depend on when they run.
void AddDivergence(Simulation& simulation) {
  simulation.train = [train = simulation.train](const v1::Segment& s,
                                                Simulation::Weights& weights) {
    const double score = train(s, weights);
    return Random({s.seed(), s.trial(), s.end_step()}).Below(12) == 0 ? NAN : score;
  };
}

void RunWithFaults(Simulation& simulation, int seed) {
  Random random({seed, 1});
  simulation.fault = [&](const v1::Segment& segment) -> std::optional<v1::Failure> {
    if (random.Below(8) != 0) return std::nullopt;
    if (segment.failures() > 0 || random.Below(2) == 0) return Lost("gone");
    return MakeFailure(v1::Failure::KIND_ERROR, v1::Failure::PHASE_TRAIN, "crash");
  };
  while (simulation.Step()) {
    if (random.Below(25) == 0) simulation.Restart();
  }
}

void ExpectWholeHistories(Simulation& simulation) {
  for (const v1::Trial& trial : simulation.Trials()) {
    for (const bool lineage : {false, true}) {
      const auto rows = simulation.History(trial.id(), lineage);
      ASSERT_EQ(rows.size(), trial.step()) << "trial " << trial.id();
      for (size_t i = 0; i < rows.size(); ++i) {
        ASSERT_EQ(rows[i].step, i + 1);
        ASSERT_TRUE(lineage || rows[i].trial == trial.id());
      }
      // Whoever trained a step of a lineage has the same row in its own history.
      if (lineage && !rows.empty()) {
        const Simulation::Row& middle = rows[rows.size() / 2];
        EXPECT_EQ(simulation.History(middle.trial, false).at(middle.step - 1), middle);
      }
    }
  }
}

void ExpectSoundDecisions(Simulation& simulation, const Case& c) {
  const v1::Study study = simulation.Study();
  for (const v1::Decision& decision : simulation.Decisions()) {
    EXPECT_FALSE(decision.reason().empty());
    if (c.interval > 0 && !study.has_extension()) {
      EXPECT_EQ(decision.step() % c.interval, 0);
    }
    if (decision.action() == v1::Decision::ACTION_COPY) {
      EXPECT_TRUE(std::isfinite(decision.donor().score()));
      EXPECT_LT(decision.donor().rank(), decision.place().rank());
    }
    if (decision.trial() == 0 && study.spec().baseline().keep()) {
      EXPECT_NE(decision.action(), v1::Decision::ACTION_COPY);
      EXPECT_NE(decision.action(), v1::Decision::ACTION_STOP);
      EXPECT_EQ(decision.changes_size(), 0);
    }
  }
  if (study.has_best()) {
    EXPECT_TRUE(simulation.Holds(study.best().checkpoint()));
  }
}

class AnyAlgorithm : public testing::TestWithParam<std::string> {};
class SynchronousAlgorithm : public AnyAlgorithm {};

TEST_P(AnyAlgorithm, EndsWithinItsComputeWithEachStepOnce) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Case c = RandomCase(GetParam(), seed);
    SCOPED_TRACE(c.job);
    Simulation simulation(1 + seed % 5, seed);
    AddDivergence(simulation);
    simulation.Submit(c.job);
    RunWithFaults(simulation, seed);
    const v1::Study study = simulation.Study();
    EXPECT_EQ(study.state(), v1::Study::STATE_FINISHED) << study.reason();
    int64_t steps = 0;
    for (const v1::Trial& trial : simulation.Trials()) steps += trial.step();
    EXPECT_EQ(study.trained_steps(), steps);
    EXPECT_LE(steps, c.population * c.steps);
    ExpectWholeHistories(simulation);
    ExpectSoundDecisions(simulation, c);
  }
}

TEST_P(AnyAlgorithm, LeavesNoGapWhereARangeKeepsFailing) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Case c = RandomCase(GetParam(), seed);
    SCOPED_TRACE(c.job);
    Simulation simulation(1 + seed % 5, seed);
    simulation.fault = [&](const v1::Segment& s) -> std::optional<v1::Failure> {
      if (Random({seed, s.trial(), s.start_step(), s.replacements()}).Below(5) != 0) return {};
      return MakeFailure(v1::Failure::KIND_ERROR, v1::Failure::PHASE_TRAIN, "crash");
    };
    simulation.Submit(c.job);
    const v1::Study study = simulation.Run();
    if (study.state() != v1::Study::STATE_FINISHED) {
      EXPECT_EQ(study.state(), v1::Study::STATE_FAILED);
      EXPECT_THAT(study.reason(), testing::HasSubstr("crash"));
    }
    EXPECT_LE(study.trained_steps(), c.population * c.steps);
    ExpectWholeHistories(simulation);
    ExpectSoundDecisions(simulation, c);
  }
}

TEST_P(AnyAlgorithm, GoesOnWithOneHistoryWhenExtendedAtAnyMoment) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Case c = RandomCase(GetParam(), seed);
    if (c.job.find("{int") != std::string::npos) continue;
    SCOPED_TRACE(c.job);
    Simulation simulation(1 + seed % 5, seed);
    simulation.Submit(c.job);
    for (int64_t left = Random({seed, 2}).Below(80); left > 0 && simulation.Step();) --left;
    ASSERT_EQ(simulation.Extend(c.steps + 17), absl::OkStatus());
    RunWithFaults(simulation, seed);
    const v1::Study study = simulation.Study();
    EXPECT_EQ(study.state(), v1::Study::STATE_FINISHED) << study.reason();
    EXPECT_LE(study.trained_steps(), c.population * (c.steps + 17));
    EXPECT_THAT(simulation.Trials(),
                testing::Contains(testing::Property(&v1::Trial::step, c.steps + 17)));
    for (const v1::Trial& trial : simulation.Trials()) {
      EXPECT_TRUE(trial.step() == c.steps + 17 || trial.state() == v1::Trial::STATE_STOPPED);
    }
    ExpectWholeHistories(simulation);
    ExpectSoundDecisions(simulation, c);
  }
}

TEST_P(SynchronousAlgorithm, DecidesTheSameWhateverTheSlotsAndFaults) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Case c = RandomCase(GetParam(), seed);
    SCOPED_TRACE(c.job);
    Simulation calm(1), rough(4, seed);
    for (Simulation* simulation : {&calm, &rough}) {
      AddDivergence(*simulation);
      simulation->Submit(c.job);
    }
    calm.Run();
    RunWithFaults(rough, seed);
    EXPECT_EQ(calm.Study().best().checkpoint(), rough.Study().best().checkpoint());
    const auto expected = calm.Decisions(), actual = rough.Decisions();
    ASSERT_EQ(expected.size(), actual.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(expected[i].SerializeAsString(), actual[i].SerializeAsString());
    }
    for (const v1::Trial& trial : calm.Trials()) {
      ASSERT_EQ(calm.History(trial.id(), true), rough.History(trial.id(), true));
    }
  }
}

TEST_P(AnyAlgorithm, ReplayGivesTheBestWeightsAgain) {
  for (int seed = 0; seed < kSeeds / 2; ++seed) {
    const Case c = RandomCase(GetParam(), seed);
    SCOPED_TRACE(c.job);
    Simulation simulation(3, seed);
    simulation.Submit(c.job);
    simulation.Run();
    simulation.Extend(c.steps + 5).IgnoreError();
    const v1::Best best = simulation.Run().best();
    v1::ReplayStudyRequest request;
    request.set_study("study");
    request.set_name("again");
    ASSERT_EQ(
        simulation.Call([&](Core& core, absl::Time now) { return core.Replay(request, now); }),
        absl::OkStatus());
    RunWithFaults(simulation, seed);
    EXPECT_EQ(simulation.Study("again").state(), v1::Study::STATE_FINISHED);
    EXPECT_EQ(simulation.Study("again").best().checkpoint(), best.checkpoint());
    auto lineage = simulation.History(-1, true);
    for (Simulation::Row& row : lineage) row.trial = 0;
    EXPECT_EQ(simulation.History(0, false, "again"), lineage);
  }
}

std::string Name(const testing::TestParamInfo<std::string>& info) {
  const size_t end = info.param.find('\n');
  return info.param.substr(0, end) + (end == std::string::npos ? "" : "_asynchronous");
}

INSTANTIATE_TEST_SUITE_P(, AnyAlgorithm,
                         testing::Values("funnel", "pbt", "pb2", "asha", "random",
                                         "pbt\nasynchronous: true", "asha\nasynchronous: true",
                                         "random\nasynchronous: true"),
                         Name);
INSTANTIATE_TEST_SUITE_P(, SynchronousAlgorithm,
                         testing::Values("funnel", "pbt", "pb2", "asha", "random"), Name);

}  // namespace
}  // namespace lineal
