#include "client/cli/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace lineal {
namespace {

using Parts = std::span<const std::string>;

std::vector<std::string> Split(std::string_view path) {
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

// Only the latest "**" ever needs to take more of the path.
bool Matches(Parts pattern, Parts path) {
  Parts after_stars, rest;
  while (!path.empty()) {
    if (!pattern.empty() && pattern[0] == "**") {
      if (pattern.size() == 1) return true;
      pattern = after_stars = pattern.subspan(1);
      rest = path;
    } else if (!pattern.empty() && fnmatch(pattern[0].c_str(), path[0].c_str(), 0) == 0) {
      pattern = pattern.subspan(1);
      path = path.subspan(1);
    } else {
      if (after_stars.empty()) return false;
      pattern = after_stars;
      path = rest = rest.subspan(1);
    }
  }
  return pattern.empty();
}

}  // namespace

void IgnoreRules::Add(std::string_view text, std::string_view folder) {
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\uFEFF"), '\n')) {
    absl::ConsumeSuffix(&line, "\r");
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{.folder = Split(folder)};
    rule.negated = absl::ConsumePrefix(&line, "!");
    rule.only_folders = absl::ConsumeSuffix(&line, "/");
    rule.parts = Split(line);
    if (line.find('/') == line.npos) rule.parts.insert(rule.parts.begin(), "**");
    if (!line.empty()) rules_.push_back(std::move(rule));
  }
}

bool IgnoreRules::Ignores(std::string_view path, bool is_folder) const {
  const std::vector<std::string> parts = Split(path);
  for (const Rule& rule : std::views::reverse(rules_)) {
    const size_t depth = std::min(rule.folder.size(), parts.size());
    if ((is_folder || !rule.only_folders) &&
        std::ranges::equal(rule.folder, Parts(parts).first(depth)) &&
        Matches(rule.parts, Parts(parts).subspan(depth))) {
      return !rule.negated;
    }
  }
  return false;
}

}  // namespace lineal
