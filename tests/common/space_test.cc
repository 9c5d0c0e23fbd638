#include "common/space.h"

#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "common/random.h"
#include "tests/support/testing.h"

namespace lineal {
namespace {

Dimension Parse(const std::string& parameter, const std::string& name = "x") {
  const v1::StudySpec spec = Spec(JobText("steps: 1\nspace: {" + name + ": " + parameter + "}"));
  return *Dimension::Create(name, spec.space().at(name));
}

v1::Scalar Whole(int64_t value) {
  v1::Scalar scalar;
  scalar.set_integer(value);
  return scalar;
}

TEST(Dimension, EveryDrawAndMutationOfARandomRangeIsAllowed) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random({seed});
    const bool whole = random.Below(2), log = random.Below(2);
    const double unit = whole ? 1 : 0.01;
    const double low = unit * (log ? 1 + random.Below(20) : random.Below(41) - 20);
    const double step = unit * random.Below(4);
    const double high = low + unit * (4 + random.Below(200));
    const std::string text = absl::StrFormat("{%s: [%g, %g]%s%s}",
                                             whole ? "int"
                                             : log ? "loguniform"
                                                   : "uniform",
                                             low, high, whole && log ? ", log: true" : "",
                                             step > 0 ? absl::StrFormat(", step: %g", step) : "");
    SCOPED_TRACE(text);
    const Dimension dimension = Parse(text);
    v1::Scalar value = dimension.At(random.Uniform());
    for (int i = 0; i < 200; ++i) {
      const double number = ToDouble(value);
      ASSERT_EQ(value.has_integer(), whole);
      ASSERT_TRUE(number >= low - 1e-12 && number <= high + 1e-12) << number;
      if (step > 0) {
        ASSERT_NEAR(std::remainder(number - low, step), 0, 1e-9) << number;
      }
      ASSERT_NEAR(ToDouble(dimension.At(std::min(dimension.QuantileOf(value), 1 - 1e-16))), number,
                  1e-9);
      const double factors[] = {0.8, 1.2, 1 / 3.0, 3};
      const v1::Scalar next = dimension.Perturb(value, factors[random.Below(4)]);
      ASSERT_FALSE(Equal(next, value)) << number;
      value = random.Below(4) == 0 ? dimension.At(random.Uniform()) : next;
    }
  }
}

TEST(Dimension, DropoutStaysInItsRangeOver10000Mutations) {
  const Dimension dropout = Parse("{uniform: [0, 0.9]}");
  Random random({1});
  v1::Scalar value = dropout.At(0.5);
  for (int i = 0; i < 10'000; ++i) {
    value = dropout.Perturb(value, random.Below(3) == 0 ? 0.8 : 1.2);
    ASSERT_TRUE(value.number() >= 0 && value.number() <= 0.9);
  }
}

TEST(Dimension, SmallIntegersMoveByAtLeastOne) {
  const Dimension layers = Parse("{int: [0, 5]}");
  EXPECT_EQ(layers.Perturb(Whole(0), 0.8).integer(), 1);
  EXPECT_EQ(layers.Perturb(Whole(1), 0.8).integer(), 0);
  EXPECT_EQ(layers.Perturb(Whole(1), 1.2).integer(), 2);
  EXPECT_EQ(layers.Perturb(Whole(2), 1.2).integer(), 3);
}

TEST(Dimension, TypeComesFromTheSpaceAndZeroCanBeLeft) {
  const Dimension decay = Parse("{uniform: [0, 1]}", "weight_decay");
  EXPECT_TRUE(decay.At(0).has_number());
  EXPECT_GT(decay.Perturb(decay.At(0), 0.8).number(), 0);
  EXPECT_TRUE(Parse("0", "weight_decay").At(0).has_number());
  EXPECT_TRUE(Parse("{choice: [0, 0.5]}").At(0).has_number());
  EXPECT_TRUE(Parse("{choice: [1.0, 2]}").At(0.9).has_number());
  EXPECT_TRUE(Parse("{choice: [1, 2]}").At(0).has_integer());
}

TEST(Dimension, AtABoundItGoesTheOtherWayByTheSameFactor) {
  const Dimension decay = Parse("{uniform: [0, 0.9]}");
  EXPECT_DOUBLE_EQ(decay.Perturb(decay.At(1), 3).number(), 0.3);
}

TEST(Dimension, BothBoundsAreDrawnAsOftenAsTheRest) {
  const Dimension dimension = Parse("{int: [0, 30], step: 10}");
  std::map<int64_t, int> counts;
  for (int i = 0; i < 400; ++i) ++counts[dimension.At((i + 0.5) / 400).integer()];
  EXPECT_EQ(counts, (std::map<int64_t, int>{{0, 100}, {10, 100}, {20, 100}, {30, 100}}));
}

TEST(Dimension, ChoiceMovesToANeighbour) {
  const Dimension choice = Parse("{choice: [a, b, c]}");
  EXPECT_EQ(choice.Perturb(choice.At(0.5), 1.2).text(), "c");
  EXPECT_EQ(choice.Perturb(choice.At(0.5), 0.8).text(), "a");
  EXPECT_EQ(choice.Perturb(choice.At(0.9), 1.2).text(), "b");
}

TEST(Space, FirstTrialsCoverEveryCombinationOfTheGrids) {
  const auto spec = Spec(JobText("steps: 1\nspace: {a: {grid: [1, 2]}, b: {grid: [x, y, z]}}"));
  const Space space = *Space::Create(spec, Timeline(spec, 0));
  std::set<std::string> seen;
  for (int i = 0; i < 6; ++i) seen.insert(ShortText(space.Draw(i, [](size_t) { return 0.0; })));
  EXPECT_EQ(seen.size(), 6);
}

TEST(Space, DefaultWarmupSpansSeveralIntervals) {
  const auto spec = Spec(JobText("steps: 2000\nperturbation_interval: 200"));
  EXPECT_EQ(Space::Create(spec, Timeline(spec, 0))->Find(kWarmupSteps)->high(), 600);
}

TEST(Timeline, FractionalEpochsFallOnTheStepsThatReachThem) {
  const Timeline timeline(Spec(JobText("epochs: 3\nperturbation_interval: 0.1")), 10);
  for (int64_t step = 0; step < 30; ++step) EXPECT_EQ(timeline.NextBoundary(step), step + 1);
  const Timeline halves(Spec(JobText("epochs: 3\nperturbation_interval: 0.5")), 7);
  EXPECT_EQ(halves.NextBoundary(0), 4);
  EXPECT_EQ(halves.NextBoundary(4), 7);
  EXPECT_EQ(halves.TotalSteps({}), 21);
}

}  // namespace
}  // namespace lineal
