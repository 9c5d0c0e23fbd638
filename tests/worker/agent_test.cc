#include "tests/support/testing.h"
#include "worker/agent/memory_watch.h"
#include "worker/agent/output.h"

namespace lineal {
namespace {

TEST(OutputFilter, MasksASecretWhereverTheReadsSplitIt) {
  const std::string text = "token hunter22 and\nline one of key\n";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    OutputFilter filter({"hunter22", "line one of key\nline two"});
    std::string lines = filter.Add(text.substr(0, cut));
    lines += filter.Add(text.substr(cut));
    EXPECT_EQ(lines, "token *** and\n***\n");
  }
}

TEST(OutputFilter, MasksASecretWhereALongLineIsCut) {
  for (size_t before = 65'520; before < 65'560; ++before) {
    OutputFilter filter({"hunter22"});
    std::string lines = filter.Add(std::string(before, '.') + "hunter22" + std::string(50, '.'));
    lines += filter.Flush();
    EXPECT_EQ(lines.find_first_not_of(".*\n"), std::string::npos) << before;
  }
}

TEST(OutputFilter, KeepsTheLastStateOfAProgressBarAndOnlyUtf8) {
  OutputFilter filter({});
  EXPECT_EQ(filter.Add("10%\r50%\r100%\r\n\xff\n"), "100%\n\uFFFD\n");
}

TEST(MemoryWatch, TellsALeakFromASingleRise) {
  constexpr int64_t kMib = 1 << 20;
  MemoryWatch settled, leaking;
  bool recycled = false;
  for (int segment = 0; segment < 50; ++segment) {
    EXPECT_FALSE(settled.KeepsGrowing((segment < 3 ? 500 : 5000) * kMib));
    recycled |= leaking.KeepsGrowing((500 + 10 * segment) * kMib);
  }
  EXPECT_TRUE(recycled);
}

}  // namespace
}  // namespace lineal
