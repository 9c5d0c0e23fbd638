#include <cmath>
#include <sstream>

#include "client/cli/ignore_rules.h"
#include "client/cli/table.h"
#include "tests/support/testing.h"

namespace lineal {
namespace {

std::string Print(Format format) {
  std::ostringstream out;
  Table table(out, format, {"text", "number"});
  table.Text("=SUM(A1,\"x\")\x1b[2J")
      .Number(NAN)
      .Text("b")
      .Number(0.1 + 0.2)
      .Null()
      .Number(-HUGE_VAL);
  table.Finish();
  return out.str();
}

TEST(Table, JsonIsExact) {
  EXPECT_EQ(Print(Format::kJson), R"json([
{"text":"=SUM(A1,\"x\")\u001b[2J","number":"NaN"},
{"text":"b","number":0.30000000000000004},
{"text":null,"number":"-Infinity"}
]
)json");
}

TEST(Table, TextIsNeitherAFormulaNorAnEscapeCode) {
  EXPECT_THAT(Print(Format::kCsv), testing::StartsWith("text,number\n\"'=SUM(A1,\"\"x\"\")"));
  EXPECT_EQ(Print(Format::kTable).find('\x1b'), std::string::npos);
}

TEST(IgnoreRules, FollowGitignore) {
  IgnoreRules rules;
  rules.Add("\uFEFF*.pt\r\n!keep.pt\r\n/top\nruns/\ndata/**/raw\n# note\n\\#hash \n", "/job");
  for (const char* path : {"a.pt", "x/a.pt", "top", "data/raw", "data/a/b/raw", "#hash"}) {
    EXPECT_TRUE(rules.Ignores(std::string("/job/") + path, false)) << path;
  }
  for (const char* path : {"x/keep.pt", "x/top", "runs", "x/data/raw", "# note"}) {
    EXPECT_FALSE(rules.Ignores(std::string("/job/") + path, false)) << path;
  }
  EXPECT_TRUE(rules.Ignores("/job/x/runs", true));
  EXPECT_FALSE(rules.Ignores("/other/a.pt", false));
}

}  // namespace
}  // namespace lineal
