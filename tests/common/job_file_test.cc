#include "common/job_file.h"

#include "absl/strings/str_replace.h"
#include "common/spec.h"
#include "tests/support/testing.h"

namespace lineal {
namespace {

TEST(JobFile, ErrorNamesFileLineKeyCauseAndSpelling) {
  const std::pair<const char*, const char*> cases[] = {
      {"populaton: 4", "job:6: populaton: unknown key. Did you mean \"population\"?"},
      {"algorithm: pbtt", "job:6: algorithm: \"pbtt\" is unknown. Did you mean \"pbt\"?"},
      {"space:\n  x: {unifrom: [0, 1]}", "job:7: space.x.unifrom: unknown key. Did you mean"},
      {"space:\n  x: {uniform: [1, 0]}", "job:7: space.x.uniform: the low bound 1 is above"},
      {"space: {x: {loguniform: [0, 1]}}", "must lie above 0"},
      {"space: {x: {int: [0.5, 1]}}", "space.x.int: must be a whole number"},
      {"space: {x: [1, 2]}", "a bare list is ambiguous"},
      {"space: {x: {choice: [yes, no]}}", "space.x.choice: yes is ambiguous. Write true or false"},
      {"space: {x: {choice: [None, 1]}}", "None is ambiguous. Write null"},
      {"space: {x: {choice: [500, 1,000]}}", "000 is ambiguous"},
      {"space:\n  x: 0,5", "job:7: space.x: 0,5 is ambiguous"},
      {"population: 2.000", "must be a whole number, not \"2.000\""},
      {"space: {x: {uniform: [0, 1], start: [0, 2]}}", "space.x.start: needs two bounds"},
      {"space: {x: {choice: [1, 1]}}", "lists 1 twice"},
      {"space: {score: 1}", "taken by a column"},
      {"space: {x: {grid: [1, 2, 3]}}\npopulation: 2", "at least 3 to cover the grids"},
      {"steps: 5", "job:6: steps: is given twice"},
      {"epochs: 5", "either `steps` or `epochs`"},
      {"population: 0", "job:6: population: must be from 1"},
      {"population: many", "must be a whole number, not \"many\""},
      {"perturbation_interval: 0.5", "must be a whole number"},
      {"resources: {gpus: 1.5}", "resources.gpus: must be a whole number, or a fraction"},
      {"pbt: {quantile: 0.1}", "pbt: has no effect under funnel"},
      {"asynchronous: true", "asynchronous: has no effect under funnel"},
      {"stop: {wall_time: 90}", "stop.wall_time: must be a time with its unit"},
      {"baseline: {values: {learning_rate: 1}}", "needs a value for warmup_steps"},
      {"baseline: {values: {learning_rat: 1}}", "Did you mean \"learning_rate\"?"},
      {"space: {x: {choice: [a]}}\nbaseline: {values: {x: b}}", "\"b\" is not among"},
      {"secrets: [TOKEN=abc]", "\"TOKEN\" must be just the name"},
      {"seed:\u00a01", "no-break space"},
      {"space:\n  x: 1\n\ty: 2", "spaces, not tabs"},
      {"a: [", "not valid YAML"},
      {"---\nname: other", "more than one job"},
  };
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(ParseJob(JobText("steps: 100\n") + text, "job", {}).status(), FailsWith(error))
        << text;
  }
}

TEST(JobFile, FileAsPeopleTypeItEqualsTheCleanOne) {
  const std::string clean =
      JobText("steps: 1000\nspace:\n  learning_rate: {uniform: [0.00001, 1]}\n");
  const std::string typed[] = {
      "\uFEFF" + absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
      absl::StrReplaceAll(clean, {{"1000", "1_000"}, {"0.00001", "1e-5"}}),
      absl::StrReplaceAll(clean, {{"1000", "\"1e3\""}, {"0.00001", "'1.0E-5'"}}),
      "x-rate: &rate {uniform: [1e-5, 1]}\n" +
          JobText("steps: 1000\nspace: {learning_rate: *rate}"),
      absl::StrReplaceAll(clean, {{"\n", "\r"}}),
      "---\n# A comment.\n" + clean + "...\n",
      R"({"name": "study", "command": ["train"], "metric": "score", "mode": "min", "steps": 1000,
          "space": {"learning_rate": {"uniform": [1e-05, 1.0]}}})",
  };
  for (const std::string& text : typed) {
    EXPECT_THAT(ChangedKeys(Spec(clean), Spec(text)), testing::IsEmpty()) << text;
  }
}

TEST(JobFile, NumbersInQuotesAreNumbersUnlessTextIsListedWithThem) {
  const auto job = [](std::string_view baseline, std::string_view values) {
    return Spec(JobText(absl::StrCat("steps: 1\nbaseline: {values: {x: ", baseline,
                                     "}}\nspace: {x: {choice: ", values, "}}")));
  };
  EXPECT_THAT(ChangedKeys(job("2.5", "[1, 2.5]"), job("'2.5'", "['1', \"2.5\"]")),
              testing::IsEmpty());
  for (const char* values : {"['32', bf16]", "[!!str 32, '16']", "['32', '016']"}) {
    EXPECT_EQ(job("'32'", values).space().at("x").choice(0).string_value(), "32") << values;
  }
}

TEST(JobFile, AliasesThatExpandWithoutBoundAreRefused) {
  std::string text = "x-0: &a0 [1, 1, 1, 1]\n";
  for (int i = 1; i < 30; ++i) {
    const std::string last = "*a" + std::to_string(i - 1);
    text += absl::StrCat("x-", i, ": &a", i, " [", last, ", ", last, ", ", last, "]\n");
  }
  EXPECT_THAT(
      ParseJob(text + JobText("steps: 1\nspace: {x: {constant: *a29}}"), "job", {}).status(),
      FailsWith("too large"));
}

TEST(Spec, NormalizingTwiceChangesNothing) {
  for (const std::string algorithm : {"funnel", "pbt", "pb2", "asha", "random"}) {
    const v1::StudySpec once = Spec(JobText("epochs: 2\nalgorithm: " + algorithm));
    v1::StudySpec twice = once;
    ASSERT_EQ(NormalizeSpec({}, twice), absl::OkStatus());
    EXPECT_THAT(ChangedKeys(once, twice), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace lineal
