#include "client/cli/table.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"

namespace lineal {
namespace {

constexpr size_t kBufferBytes = 64 << 10;
constexpr int64_t kMeasuredRows = 1000;

std::string CsvText(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  std::string cell = absl::StrCat(formula ? "'" : "", text);
  if (cell.find_first_of(",;\"\t\r\n") == cell.npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return absl::ascii_iscntrl(c); }, ' ');
  return line;
}

std::string PrintableLines(std::string_view text) {
  std::string lines;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\x1b[")) {
      // Such as a colour: parameters, and a letter.
      i = std::min(text.find_first_not_of("0123456789;?", i + 2), text.size());
    } else if (!absl::ascii_iscntrl(text[i]) || text[i] == '\n' || text[i] == '\t') {
      lines.push_back(text[i]);
    }
  }
  return lines;
}

Table::Table(std::ostream& out, Format format, const std::vector<std::string>& columns)
    : out_(out), format_(format), columns_(columns), taken_(columns.begin(), columns.end()) {}

void Table::AddColumn(std::string name, std::string_view prefix) {
  while (!taken_.insert(name).second) name.insert(0, prefix);
  columns_.push_back(std::move(name));
}

Table& Table::Null() { return Cell(format_ == Format::kJson ? "null" : ""); }

Table& Table::Int(int64_t value) { return Cell(absl::AlphaNum(value).Piece()); }

Table& Table::Number(double value) {
  if (format_ == Format::kTable) return Cell(ShortText(value));
  const std::string text = ExactText(value);
  return Cell(format_ == Format::kJson && !std::isfinite(value) ? JsonString(text) : text);
}

std::string Table::RenderText(std::string_view text) const {
  if (format_ == Format::kTable) return Printable(text);
  return format_ == Format::kJson ? JsonString(text) : CsvText(text);
}

Table& Table::Text(std::string_view text) { return Cell(RenderText(text)); }

Table& Table::Json(std::string_view json) {
  return format_ == Format::kJson ? Cell(json) : Text(json);
}

std::vector<std::string> Table::Render(const Params& params,
                                       const std::vector<std::string>& names) const {
  std::vector<std::string> cells;
  for (const std::string& name : names) {
    const v1::Scalar& value = params.at(name);
    if (format_ == Format::kJson) {
      cells.push_back(ToJson(value));
    } else if (value.has_text() || value.has_json()) {
      cells.push_back(RenderText(ShortText(value)));
    } else {
      cells.push_back(format_ == Format::kTable ? ShortText(value) : ToJson(value));
    }
  }
  return cells;
}

Table& Table::Cells(const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) Cell(cell);
  return *this;
}

void Table::WriteHeader() {
  widths_.resize(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (format_ == Format::kTable) {
      cells_.push_back(Printable(columns_[i]));
    } else if (format_ == Format::kCsv) {
      absl::StrAppend(&buffer_, CsvText(columns_[i]), i + 1 < columns_.size() ? "," : "\n");
    } else {
      json_keys_.push_back(absl::StrCat(i == 0 ? "{" : ",", JsonString(columns_[i]), ":"));
    }
  }
  if (format_ == Format::kJson) buffer_ = "[";
}

Table& Table::Cell(std::string_view text) {
  if (widths_.empty()) WriteHeader();
  const bool last = column_ + 1 == columns_.size();
  if (format_ == Format::kTable) {
    cells_.emplace_back(text);
  } else if (format_ == Format::kCsv) {
    buffer_.append(text).push_back(last ? '\n' : ',');
  } else {
    if (column_ == 0) buffer_ += rows_ == 0 ? "\n" : ",\n";
    buffer_.append(json_keys_[column_]).append(text);
    if (last) buffer_.push_back('}');
  }
  column_ = last ? 0 : column_ + 1;
  if (last && (++rows_ % kMeasuredRows == 0 || buffer_.size() > kBufferBytes)) Flush();
  return *this;
}

void Table::Flush() {
  const size_t count = columns_.size();
  for (size_t i = 0; i < cells_.size(); ++i) {
    widths_[i % count] = std::max(widths_[i % count], Width(cells_[i]));
  }
  for (size_t i = 0; i < cells_.size(); ++i) {
    buffer_.append(cells_[i]).append(widths_[i % count] - Width(cells_[i]) + 2, ' ');
    if ((i + 1) % count != 0) continue;
    buffer_.resize(buffer_.find_last_not_of(' ') + 1);
    buffer_.push_back('\n');
  }
  cells_.clear();
  out_ << buffer_;
  buffer_.clear();
}

void Table::Finish() {
  if (widths_.empty()) WriteHeader();
  if (format_ == Format::kJson) buffer_ += "\n]\n";
  Flush();
}

}  // namespace lineal
