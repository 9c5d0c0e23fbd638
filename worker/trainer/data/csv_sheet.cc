#include "worker/trainer/data/csv_sheet.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <span>
#include <utility>

#include "worker/trainer/data/csv_cells.h"

namespace lineal::trainer {
namespace {

// Up to the last one that is not empty.
size_t CountCells(const CsvRow::Cells& cells) {
  return cells.rend() - std::find_if_not(cells.rbegin(), cells.rend(),
                                         [](std::string_view cell) { return cell.empty(); });
}

// A text by itself, which Excel's "sep=;" is too, or a comment. NumPy writes its header as a
// comment, so one that is as wide as the table is none.
bool IsTitle(const CsvRow::Cells& cells, size_t table_width) {
  if (cells.front().starts_with('#') && cells.size() != table_width) return true;
  if (cells.size() > 1 && !cells.back().empty()) return false;
  const auto filled = [](std::string_view cell) { return !cell.empty(); };
  return std::ranges::count_if(cells, filled) == 1 && std::ranges::none_of(cells, LooksLikeNumber);
}

// A first row with numbers for inputs is an example, unless they count the columns from 0, as the
// names that pandas makes up do.
bool IsHeader(const CsvRow::Cells& cells) {
  bool counts = cells.size() > 3;
  bool named = false;
  for (size_t i = 0; i + 1 < cells.size(); ++i) {
    counts = counts && cells[i] == std::to_string(i);
    named = named || !(IsMissing(cells[i]) || LooksLikeNumber(cells[i]));
  }
  return named || counts;
}

}  // namespace

CsvSheet::CsvSheet(const DataFile& file, bool named) {
  CsvRows split = SplitCsv(file);
  separator_ = split.separator;
  rows_ = std::move(split.rows);
  if (rows_.empty()) file.Refuse(1, "the file is empty");
  DropTitles(file);
  first_line_ = rows_.front().line;
  FindColumns(file);
  if (!named && !IsHeader(Cells(rows_.front()))) return;
  TakeHeader(file);
  DropTotals(file);
  DropUnitsAndRepeatedHeaders(file);
}

CsvRow::Cells CsvSheet::Cells(const CsvRow& row) const {
  CsvRow::Cells cells = row.cells();
  for (size_t i = 0; i < width(); ++i) cells[i] = cells[places_[i]];
  cells.resize(width());
  return cells;
}

void CsvSheet::DropTitles(const DataFile& file) {
  const size_t table_width = rows_.back().cells().size();
  const auto table = std::ranges::find_if_not(
      rows_, [&](const CsvRow& row) { return IsTitle(row.cells(), table_width); });
  if (table == rows_.end() || table->cells().size() < 2) {
    file.Refuse(rows_.front().line,
                "expected at least two columns, between commas, semicolons, tabs or bars");
  }
  for (auto row = rows_.begin(); row != table; ++row) file.Note(row->line, "left out, as a title");
  rows_.erase(rows_.begin(), table);
}

void CsvSheet::FindColumns(const DataFile& file) {
  const CsvRow::Cells first = rows_.front().cells();
  std::vector<bool> used(first.size());
  for (const CsvRow& row : rows_) {
    const CsvRow::Cells cells = row.cells();
    const size_t count = CountCells(cells);
    if (count > first.size() || cells.size() < CountCells(first)) {
      file.Refuse(
          row.line,
          std::format("has {} value{}, but line {} has {}. Remove any notes above or below "
                      "the table, and put a value that holds the separator in quotes.",
                      cells.size(), cells.size() == 1 ? "" : "s", first_line_, first.size()));
    }
    for (size_t i = 0; i < count; ++i) used[i] = used[i] || !cells[i].empty();
  }
  for (size_t i = 0; i < used.size(); ++i) {
    if (used[i]) places_.push_back(i);
  }
  for (CsvRow& row : rows_) {
    for (size_t size = row.cells().size(); size <= places_.back(); ++size) row.Add("");
  }
  if (width() < 2) file.Refuse(first_line_, "expected at least two columns that hold values");
}

void CsvSheet::TakeHeader(const DataFile& file) {
  for (const std::string_view name : Cells(rows_.front())) {
    if (name.empty()) {
      file.Refuse(first_line_,
                  std::format("column {} has no name. Name it, or remove it if it numbers rows. "
                              "The header must be one row.",
                              places_[names_.size()] + 1));
    }
    names_.emplace_back(name);
  }
  rows_.erase(rows_.begin());
  if (rows_.empty()) file.Refuse(first_line_, "no examples follow the header");
}

// The last row holds totals if most of its numbers do, whatever it calls itself.
void CsvSheet::DropTotals(const DataFile& file) {
  constexpr size_t kMinTerms = 5;
  constexpr double kRounding = 1e-3;
  if (rows_.size() <= kMinTerms) return;
  std::vector<double> sums(width());
  std::vector<double> largest(width());
  for (const CsvRow& row : std::span(rows_).first(rows_.size() - 1)) {
    const CsvRow::Cells cells = Cells(row);
    for (size_t i = 0; i < width(); ++i) {
      const double number = ToNumber(cells[i]).value_or(0);
      sums[i] += number;
      largest[i] = std::max(largest[i], std::abs(number));
    }
  }
  int64_t lead = 0;
  const CsvRow::Cells last = Cells(rows_.back());
  for (size_t i = 0; i < width(); ++i) {
    const std::optional<double> number = ToNumber(last[i]);
    // A sum that is no larger than its terms could be met by chance.
    if (!number || std::abs(sums[i]) <= 2 * largest[i]) continue;
    lead += std::abs(*number - sums[i]) <= kRounding * std::abs(sums[i]) ? 1 : -1;
  }
  if (lead <= 0) return;
  file.Note(rows_.back().line, "left out, as totals");
  rows_.pop_back();
}

// Neither can be an example, since it has texts where the last example has numbers.
void CsvSheet::DropUnitsAndRepeatedHeaders(const DataFile& file) {
  const CsvRow last = rows_.back();
  const CsvRow::Cells example = Cells(last);
  const int64_t below_header = rows_.front().line;
  std::erase_if(rows_, [&](const CsvRow& row) {
    const CsvRow::Cells cells = Cells(row);
    const bool repeats = std::ranges::equal(cells, names_);
    if (!repeats && row.line != below_header) return false;
    int64_t texts_for_numbers = 0;
    for (size_t i = 0; i < width(); ++i) {
      if (LooksLikeNumber(cells[i])) return false;
      texts_for_numbers += !IsMissing(cells[i]) && ToNumber(example[i]);
    }
    // One such text may be a slip in an example.
    if (texts_for_numbers < (repeats ? 1 : 2)) return false;
    file.Note(row.line, repeats ? "left out, as it repeats the header" : "left out, as units");
    return true;
  });
}

}  // namespace lineal::trainer
