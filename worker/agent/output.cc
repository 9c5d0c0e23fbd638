#include "worker/agent/output.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace lineal {
namespace {

constexpr size_t kMaxLineBytes = 64 << 10;
constexpr size_t kMaxSegmentBytes = 16 << 20;
constexpr size_t kRecentBytes = 6000;
// Shorter lines of a secret, such as a lone brace, tell nothing and would garble the rest.
constexpr size_t kMinMaskedLineBytes = 4;

}  // namespace

OutputFilter::OutputFilter(const std::vector<std::string>& secrets) {
  for (const std::string& secret : secrets) {
    for (std::string_view line : absl::StrSplit(secret, absl::ByAnyChar("\r\n"))) {
      line = absl::StripAsciiWhitespace(line);
      const bool whole = line == absl::StripAsciiWhitespace(secret);
      if (line.size() < (whole ? 1 : kMinMaskedLineBytes)) continue;
      masks_.emplace_back(line, "***");
      longest_secret_ = std::max(longest_secret_, line.size());
    }
  }
}

std::string OutputFilter::Mask(std::string_view text) const {
  return absl::StrReplaceAll(text, masks_);
}

void OutputFilter::Emit(std::string_view line, std::string& lines) {
  const std::string text = ToUtf8(line) + "\n";
  recent_ += text;
  if (recent_.size() > 4 * kRecentBytes) recent_.erase(0, recent_.size() - 2 * kRecentBytes);
  if (segment_bytes_ > kMaxSegmentBytes) return;
  lines += text;
  segment_bytes_ += text.size();
  if (segment_bytes_ > kMaxSegmentBytes) {
    lines += "lineal: over 16 MiB of output; the rest of this segment's is dropped\n";
  }
}

std::string OutputFilter::Add(std::string_view bytes) {
  std::string lines;
  for (const char c : bytes) {
    if (c == '\n') {
      Emit(Mask(std::exchange(line_, {})), lines);
    } else if (c != '\r') {
      if (after_return_) line_.clear();
      line_.push_back(c);
    }
    after_return_ = c == '\r';
    if (line_.size() > kMaxLineBytes + longest_secret_) {
      // The end stays, since a secret may have begun in it.
      line_ = Mask(line_);
      const size_t cut = line_.size() - std::min(line_.size(), longest_secret_);
      Emit(std::string_view(line_).substr(0, cut), lines);
      line_.erase(0, cut);
    }
  }
  return lines;
}

std::string OutputFilter::Flush() { return line_.empty() ? "" : Add("\n"); }

std::string OutputFilter::Recent() const {
  return Tail(absl::StripTrailingAsciiWhitespace(recent_), kRecentBytes);
}

}  // namespace lineal
