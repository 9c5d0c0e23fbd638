// Faults that fuzzing has found.
#include "absl/strings/str_join.h"
#include "client/cli/ignore_rules.h"
#include "tests/support/testing.h"

namespace lineal {
namespace {

absl::Status Parse(const std::string& text) { return ParseJob(text, "job", {}).status(); }

TEST(JobFile, CommaOutsideBracketsIsRefused) {
  EXPECT_THAT(Parse(","), FailsWith("job:1: not valid YAML"));
  EXPECT_THAT(Parse("{\n\"name\": \"a\"\n},\n"), FailsWith("job:3: not valid YAML"));
}

TEST(JobFile, NumbersInListsAndMappingsMustBeFinite) {
  for (const std::string value : {"[1e999]", "{a: [1, -1e999]}"}) {
    EXPECT_THAT(Parse(JobText("steps: 1\nspace: {x: {constant: " + value + "}}")),
                FailsWith("space.x.constant: numbers must be finite"));
  }
}

TEST(IgnoreRules, ManyDoubleStarsTakeNoExponentialTime) {
  IgnoreRules rules;
  rules.Add(absl::StrJoin(std::vector<std::string>(40, "**/a"), "/") + "/b", "/job");
  const std::string deep = "/job/" + absl::StrJoin(std::vector<std::string>(80, "a"), "/");
  EXPECT_FALSE(rules.Ignores(deep, false));
  EXPECT_TRUE(rules.Ignores(deep + "/b", false));
}

}  // namespace
}  // namespace lineal
