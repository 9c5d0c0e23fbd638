#include "worker/trainer/data/csv_cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>

namespace lineal::trainer {
namespace {

constexpr std::string_view kMissing[] = {"",    "?",   "NA",   "N/A",  "n/a", "#N/A",
                                         "NaN", "nan", "NULL", "null", "\\N"};
constexpr std::string_view kMinusSign = "−";
constexpr std::string_view kAroundNumbers[] = {" ", "\"", "'", "=", "(", ")", "+", "-",
                                               "−", "%",  "$", "€", "£", "¥", "₹"};
constexpr size_t kMaxQuotedBytes = 40;

}  // namespace

bool IsMissing(std::string_view cell) {
  return std::ranges::find(kMissing, cell) != std::end(kMissing);
}

std::optional<double> ToNumber(std::string_view cell) {
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  if (text.starts_with(kMinusSign)) text.replace(0, kMinusSign.size(), "-");
  const char* end = text.data() + text.size();
  double value = 0;
  const auto result = std::from_chars(text.data() + text.starts_with('+'), end, value);
  if (result.ec != std::errc() || result.ptr != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool LooksLikeNumber(std::string_view cell) {
  if (ToNumber(cell)) return true;
  for (size_t before = 0; cell.size() != before;) {
    before = cell.size();
    for (const std::string_view sign : kAroundNumbers) {
      if (cell.starts_with(sign)) cell.remove_prefix(sign.size());
      // "65+" is a group of ages.
      if (cell.ends_with(sign) && sign != "+") cell.remove_suffix(sign.size());
    }
  }
  return cell.find_first_of("0123456789") != std::string_view::npos &&
         cell.find_first_not_of("0123456789.,' ") == std::string_view::npos;
}

std::string Quote(std::string_view cell) {
  size_t size = std::min(cell.size(), kMaxQuotedBytes);
  while (size < cell.size() && (cell[size] & 0xC0) == 0x80) ++size;  // Ends the character.
  return std::format("\"{}{}\"", cell.substr(0, size), size < cell.size() ? "..." : "");
}

}  // namespace lineal::trainer
