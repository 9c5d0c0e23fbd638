#include "common/spelling.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lineal {
namespace {

constexpr size_t kMaxListed = 30;
constexpr size_t kMaxWordBytes = 200;

// Edits, where swapping two neighbours counts as one.
size_t Distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1), above(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view word, const std::vector<std::string>& valid) {
  if (valid.empty()) return "";
  const std::string typed = absl::AsciiStrToLower(word.substr(0, kMaxWordBytes));
  const std::string* nearest = nullptr;
  size_t least = std::string::npos;
  for (const std::string& option : valid) {
    const std::string lower = absl::AsciiStrToLower(option);
    const size_t distance = Distance(typed, lower);
    const bool contained = std::min(typed.size(), lower.size()) >= 3 &&
                           (lower.find(typed) != lower.npos || typed.find(lower) != typed.npos);
    if ((contained || distance <= (typed.size() + 2) / 3) && distance < least) {
      least = distance;
      nearest = &option;
    }
  }
  if (nearest != nullptr) return absl::StrCat(" Did you mean \"", *nearest, "\"?");
  const size_t listed = std::min(valid.size(), kMaxListed);
  return absl::StrCat(" Valid: ", absl::StrJoin(valid.begin(), valid.begin() + listed, ", "),
                      listed < valid.size() ? ", ..." : ".");
}

}  // namespace lineal
