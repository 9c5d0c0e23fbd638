#include "worker/trainer/data/csv_rows.h"

#include <algorithm>

namespace lineal::trainer {
namespace {

char FindSeparator(std::string_view text) {
  std::string unquoted;
  bool quoted = false;
  for (const char c : text.substr(std::min(text.find_first_not_of(" \r\n"), text.size()))) {
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '\r' || c == '\n') break;
    unquoted.push_back(c);
  }
  return std::ranges::max({'\t', ';', ','}, {},
                          [&](char c) { return std::ranges::count(unquoted, c); });
}

}  // namespace

CsvRows::CsvRows(const DataFile& file) : file_(file), rest_(file.bytes()) {
  if (rest_.find('\0') != std::string_view::npos) {
    file_.Refuse(
        "is not UTF-8 text. Save it as CSV in UTF-8; IDX and .npy data need `trainer.labels`.");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  separator_ = FindSeparator(rest_);
}

bool CsvRows::Next(std::vector<std::string>& cells) {
  cells.clear();
  while (cells.empty() && !rest_.empty()) {
    row_line_ = line_;
    do {
      cells.push_back(ReadCell());
    } while (Consume(separator_));
    if (!ConsumeLineEnd() && !rest_.empty()) Refuse("text follows a closing quote");
    width_ = cells.size();
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
  }
  return !cells.empty();
}

void CsvRows::Refuse(const std::string& cause) const {
  file_.Refuse("line " + std::to_string(row_line_) + ": " + cause);
}

bool CsvRows::Consume(char c) {
  if (!rest_.starts_with(c)) return false;
  rest_.remove_prefix(1);
  return true;
}

bool CsvRows::ConsumeLineEnd() {
  const bool carriage_return = Consume('\r');
  if (!Consume('\n') && !carriage_return) return false;
  ++line_;
  return true;
}

void CsvRows::SkipPadding() {
  while (Consume(' ') || (separator_ != '\t' && Consume('\t'))) {
  }
}

std::string CsvRows::ReadQuotedCell() {
  std::string cell;
  while (!Consume('"') || rest_.starts_with('"')) {
    if (rest_.empty()) Refuse("a quote is never closed");
    if (ConsumeLineEnd()) {
      cell.push_back('\n');
    } else {
      cell.push_back(rest_.front());
      rest_.remove_prefix(1);
    }
  }
  SkipPadding();
  return cell;
}

std::string CsvRows::ReadCell() {
  SkipPadding();
  std::string cell;
  if (Consume('"')) {
    cell = ReadQuotedCell();
  } else {
    const auto ends_cell = [this](char c) { return c == separator_ || c == '\r' || c == '\n'; };
    cell.assign(rest_.begin(), std::ranges::find_if(rest_, ends_cell));
    rest_.remove_prefix(cell.size());
  }
  cell.erase(cell.find_last_not_of(" \t") + 1);
  cell.erase(0, cell.find_first_not_of(" \t"));
  return cell;
}

}  // namespace lineal::trainer
