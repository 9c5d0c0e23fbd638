// What each algorithm decides.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "tests/support/simulation.h"

namespace lineal {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Weights = Simulation::Weights;

std::vector<v1::Decision> Of(Simulation& simulation, v1::Decision::Action action) {
  std::vector<v1::Decision> decisions = simulation.Decisions();
  std::erase_if(decisions, [&](const v1::Decision& d) { return d.action() != action; });
  return decisions;
}

// The trials that train each step.
std::vector<int> Widths(Simulation& simulation, const std::vector<int>& steps) {
  std::vector<int> widths;
  widths.reserve(steps.size());
  for (const int step : steps) {
    widths.push_back(std::ranges::count_if(simulation.Trials(),
                                           [&](const v1::Trial& t) { return t.step() >= step; }));
  }
  return widths;
}

// From "Population Based Training of Neural Networks": 1.2 - x^2 - y^2 is to be maximised, but
// training follows the gradient of 1.2 - a x^2 - b y^2.
double Toy(const std::string& algorithm, int seed) {
  Simulation simulation(2);
  simulation.train = [](const v1::Segment& segment, Weights& weights) {
    weights.resize(2, 0.9);
    for (int64_t step = segment.start_step(); step < segment.end_step(); ++step) {
      weights[0] -= 0.1 * Param(segment, "a") * weights[0];
      weights[1] -= 0.1 * Param(segment, "b") * weights[1];
    }
    return 1.2 - weights[0] * weights[0] - weights[1] * weights[1];
  };
  simulation.Submit(JobText(absl::StrCat("algorithm: ", algorithm, "\nseed: ", seed, R"(
population: 2
steps: 400
perturbation_interval: 4
baseline: {values: {a: 1, b: 0}}
space:
  a: {uniform: [0, 1], start: [0, 0]}
  b: {uniform: [0, 1], start: [1, 1]})"),
                            "study", "max"));
  return simulation.Run().best().score();
}

TEST(Toy, FixedValuesReach039) { EXPECT_NEAR(Toy("random", 0), 0.39, 1e-9); }

TEST(Toy, PbtApproaches12) {
  for (int seed = 0; seed < 5; ++seed) EXPECT_GT(Toy("pbt", seed), 1.19) << seed;
}

TEST(Pbt, NanNeverDonatesIsNeverBestAndIsReplacedFirst) {
  for (const std::string mode : {"min", "max"}) {
    std::vector<int> order = {0, 1, 2, 3};
    do {
      const double scores[] = {20, NAN, 10, 15};
      Simulation simulation(4);
      simulation.train = [&](const v1::Segment& s, Weights&) { return scores[order[s.trial()]]; };
      simulation.Submit(JobText("algorithm: pbt\npopulation: 4\nsteps: 2\nperturbation_interval: 1",
                                "study", mode));
      const double best = mode == "min" ? 10 : 20;
      EXPECT_EQ(simulation.Run().best().score(), best);
      const auto copies = Of(simulation, v1::Decision::ACTION_COPY);
      ASSERT_EQ(copies.size(), 1);
      EXPECT_EQ(order[copies[0].trial()], 1);
      EXPECT_EQ(copies[0].donor().score(), best);
      EXPECT_TRUE(std::isnan(simulation.Trials()[copies[0].trial()].score()));
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST(Pbt, BottomQuarterCopiesTopQuarterAfterTheBurnIn) {
  Simulation simulation(2);
  // The best is queued last.
  simulation.train = [](const v1::Segment& segment, Weights&) { return -segment.trial(); };
  simulation.Submit(JobText(R"(algorithm: pbt
steps: 40
perturbation_interval: 10
pbt: {burn_in: 20, resample_probability: 0}
space: {learning_rate: {loguniform: [1e-9, 1e9], start: [1e-3, 1]}})"));
  simulation.Run();
  std::vector<std::pair<int64_t, int>> copies;
  for (const v1::Decision& copy : Of(simulation, v1::Decision::ACTION_COPY)) {
    copies.emplace_back(copy.step(), copy.trial());
    EXPECT_EQ(copy.compared(), 8);
    EXPECT_GE(copy.donor().trial(), 6);
    const double ratio =
        copy.changes(0).new_value().number() / copy.changes(0).old_value().number();
    EXPECT_NEAR(std::abs(ratio - 1), 0.2, 1e-9);
    EXPECT_THAT(copy.reason(), HasSubstr(absl::StrCat("copies trial ", copy.donor().trial())));
  }
  using testing::Pair;
  EXPECT_THAT(copies, ElementsAre(Pair(20, 0), Pair(20, 1), Pair(30, 0), Pair(30, 1)));
}

TEST(Pbt, WarmupIsMutatedOnlyWhileItHasAnEffect) {
  Simulation simulation(2);
  simulation.Submit(JobText(R"(algorithm: pbt
steps: 100
perturbation_interval: 5
space: {learning_rate: 1e-3, warmup_steps: {int: [0, 30]}})"));
  simulation.Run();
  int changes = 0;
  for (const v1::Decision& copy : Of(simulation, v1::Decision::ACTION_COPY)) {
    for (const v1::Decision::Change& change : copy.changes()) {
      ++changes;
      EXPECT_GT(std::max(change.old_value().integer(), change.new_value().integer()), copy.step());
    }
  }
  EXPECT_GT(changes, 2);
}

TEST(Pbt, SaysWhenWarmupCanOnlyBeSelected) {
  Simulation simulation(1);
  simulation.Submit(JobText("algorithm: pbt\nsteps: 100\nspace: {warmup_steps: {int: [0, 3]}}"));
  EXPECT_THAT(simulation.Study().notes(), ElementsAre(HasSubstr("selected, but never mutated")));
}

TEST(Pbt, ChildInheritsImmutableValuesAndNeverALengthThatIsOver) {
  Simulation simulation(3);
  simulation.steps_per_epoch = 7;
  std::map<int64_t, v1::Segment> trained;
  simulation.train = [&, train = simulation.train](const v1::Segment& segment, Weights& weights) {
    EXPECT_EQ(segment.total_steps(), 7 * Param(segment, "epochs"));
    EXPECT_LT(segment.start_step(), segment.total_steps());
    if (segment.parent() != 0) {
      for (const char* name : {"width", "epochs"}) {
        EXPECT_EQ(Param(segment, name), Param(trained.at(segment.parent()), name));
      }
    }
    trained[segment.id()] = segment;
    return train(segment, weights);
  };
  simulation.Submit(JobText(R"(algorithm: pbt
population: 16
perturbation_interval: 0.5
space:
  epochs: {choice: [2, 3, 4, 5]}
  width: {int: [1, 1000], mutable: false}
  learning_rate: {loguniform: [1e-5, 1]})"));
  EXPECT_EQ(simulation.Run().state(), v1::Study::STATE_FINISHED);
  EXPECT_GT(Of(simulation, v1::Decision::ACTION_COPY).size(), 10);
}

TEST(AsynchronousPbt, DoesNotWaitForASlowTrialAndStillComparesAtEqualSteps) {
  Simulation simulation(4);
  simulation.train = [](const v1::Segment& segment, Weights& weights) {
    weights = {static_cast<double>(segment.id())};
    return (segment.trial() == 0 ? 9 : 0.1 * segment.trial()) - segment.end_step();
  };
  simulation.stalls = [](const v1::Segment& segment) { return segment.trial() == 0; };
  simulation.Submit(JobText("algorithm: pbt\nasynchronous: true\nsteps: 100"));
  EXPECT_EQ(simulation.Run().trained_steps(), 700);
  simulation.stalls = [](const v1::Segment&) { return false; };
  // The laggard copies what the leaders had at its own step, and nobody is sent back.
  EXPECT_EQ(simulation.Run().trained_steps(), 800);
  int copies = 0;
  for (const v1::Decision& copy : Of(simulation, v1::Decision::ACTION_COPY)) {
    EXPECT_NEAR(copy.donor().score(), 0.1 * copy.donor().trial() - copy.step(), 1e-9);
    copies += copy.trial() == 0;
  }
  EXPECT_EQ(copies, 9);
  EXPECT_EQ(simulation.checkpoints(), 8);
}

TEST(Pb2, LearnsWhereTheGainsAre) {
  double distance = 0;
  int count = 0;
  for (int seed = 0; seed < 3; ++seed) {
    Simulation simulation(2);
    simulation.train = [](const v1::Segment& segment, Weights& weights) {
      weights.resize(1);
      return weights[0] += std::abs(Param(segment, "x") - 0.8);
    };
    simulation.Submit(
        JobText(absl::StrCat("algorithm: pb2\nsteps: 12\nperturbation_interval: 1\nseed: ", seed,
                             "\nspace: {x: {uniform: [0, 1], start: [0, 0.3]}}")));
    simulation.Run();
    for (const v1::Decision& copy : Of(simulation, v1::Decision::ACTION_COPY)) {
      if (copy.step() < 8) continue;
      distance += std::abs(copy.changes(0).new_value().number() - 0.8);
      ++count;
    }
  }
  // Random draws are 0.34 away on average.
  EXPECT_LT(distance / count, 0.12);
}

TEST(Asha, KeepsTheBestThirdAtEachRung) {
  for (const std::string mode : {"false", "true"}) {
    Simulation simulation(3);
    simulation.train = [](const v1::Segment& segment, Weights&) { return segment.trial(); };
    simulation.Submit(JobText("algorithm: asha\nsteps: 100\nasynchronous: " + mode));
    simulation.Run();
    EXPECT_THAT(Widths(simulation, {1, 10, 11, 30, 31, 100}), ElementsAre(35, 35, 11, 11, 3, 3));
    EXPECT_EQ(simulation.Trials()[0].state(), v1::Trial::STATE_FINISHED);
    EXPECT_THAT(simulation.Trials()[34].reason(), HasSubstr("ranked 35 of 35"));
    EXPECT_EQ(simulation.Trials()[34].state(), v1::Trial::STATE_STOPPED);
  }
}

TEST(Asha, AsynchronousPromotesBeforeTheRungIsFull) {
  Simulation simulation(2);
  simulation.stalls = [](const v1::Segment& segment) { return segment.trial() == 0; };
  simulation.Submit(JobText("algorithm: asha\nsteps: 100\nasynchronous: true"));
  simulation.Run();
  EXPECT_GT(Widths(simulation, {100})[0], 0);
}

TEST(Funnel, IsTheDefaultAndStartsWideAndShrinks) {
  Simulation simulation(2);
  simulation.Submit(JobText("steps: 1000"));
  const v1::Study study = simulation.Run();
  EXPECT_EQ(study.spec().algorithm(), "funnel");
  EXPECT_TRUE(study.spec().average_weights());
  const std::vector<int> widths = Widths(simulation, {1, 500, 1000});
  EXPECT_GE(widths[0], 16);
  EXPECT_LT(widths[2], 8);
  EXPECT_GT(study.trained_steps(), 7000);
  EXPECT_LE(study.trained_steps(), 8000);
  EXPECT_FALSE(Of(simulation, v1::Decision::ACTION_COPY).empty());
  // The survivors' last checkpoints and the best one.
  EXPECT_LE(simulation.checkpoints(), widths[2] + 1);
}

TEST(Funnel, NarrowsItsStartForALongInterval) {
  Simulation simulation(2);
  simulation.Submit(JobText("steps: 100\nperturbation_interval: 50"));
  EXPECT_LE(simulation.Run().trained_steps(), 800);
  EXPECT_THAT(Widths(simulation, {50})[0], testing::AllOf(testing::Gt(8), testing::Lt(16)));
}

TEST(Funnel, WidensOnceTheEpochsAreMeasured) {
  Simulation simulation(2);
  simulation.steps_per_epoch = 33;
  simulation.Submit(JobText("epochs: 2.5\npopulation: 4"));
  EXPECT_EQ(simulation.Trials().size(), 4);
  EXPECT_LE(simulation.Run().trained_steps(), 4 * 83);
  EXPECT_GE(simulation.Trials().size(), 8);
  EXPECT_GT(Widths(simulation, {83})[0], 0);
}

TEST(Funnel, MutationLeavesTheStartingRange) {
  Simulation simulation(2);
  simulation.Submit(
      JobText("steps: 1000\nspace: {learning_rate: {loguniform: [1e-6, 1], start: [1e-5, 1e-4]}}"));
  for (const v1::Trial& trial : simulation.Trials()) {
    EXPECT_THAT(trial.params().at("learning_rate").number(),
                testing::AllOf(testing::Ge(1e-5), testing::Le(1e-4)));
  }
  EXPECT_GT(simulation.Run().best().params().at("learning_rate").number(), 2e-4);
}

TEST(Baseline, KeptOneTrainsToTheEndAndShowsTheGain) {
  Simulation simulation(2);
  simulation.Submit(JobText(R"(steps: 100
baseline: {keep: true, values: {learning_rate: 0.5}}
space: {learning_rate: {loguniform: [1e-5, 1e-2]}, depth: 3})"));
  const v1::Study study = simulation.Run();
  const auto rows = simulation.History(0, true);
  ASSERT_EQ(rows.size(), 100);
  for (const Simulation::Row& row : rows) EXPECT_EQ(row.params, "depth=3 learning_rate=0.5");
  EXPECT_EQ(study.baseline_score(), simulation.Trials()[0].score());
  EXPECT_LT(study.best().score(), study.baseline_score());
}

}  // namespace
}  // namespace lineal
