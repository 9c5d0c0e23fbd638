#include "worker/trainer/csv.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <optional>
#include <string_view>

#include "worker/trainer/csv_rows.h"

namespace lineal::trainer {
namespace {

constexpr std::string_view kMissing[] = {"",    "?",   "NA",   "N/A",  "n/a", "#N/A",
                                         "NaN", "nan", "NULL", "null", "\\N"};
constexpr size_t kMaxQuotedBytes = 40;

class CsvReader {
 public:
  CsvReader(const std::string& path, const DataSettings& settings)
      : rows_(path), settings_(settings) {}

  Table Read() {
    if (!rows_.Next(cells_)) rows_.Refuse("the file is empty");
    if (cells_.size() < 2) {
      rows_.Refuse(
          "expected the names of at least two columns, between commas, semicolons or tabs. "
          "Remove any title above them.");
    }
    target_ = cells_.size() - 1;
    table_.width = static_cast<int64_t>(cells_.size()) - 1;
    if (IsHeader()) {
      ReadHeader();
    } else {
      ReadExample();
    }
    while (rows_.Next(cells_)) ReadExample();
    if (table_.targets.empty()) rows_.Refuse("no examples follow the header");
    return std::move(table_);
  }

 private:
  // Spreadsheets that separate with semicolons write decimal commas.
  std::optional<double> ToNumber(std::string text) const {
    if (rows_.separator() == ';') std::ranges::replace(text, ',', '.');
    const char* end = text.data() + text.size();
    double value = 0;
    const auto result = std::from_chars(text.data() + text.starts_with('+'), end, value);
    if (result.ec != std::errc() || result.ptr != end || !std::isfinite(value)) return std::nullopt;
    return value;
  }

  // A first row with numbers for inputs is an example, unless they count the columns from 0, as
  // the names that pandas makes up do.
  bool IsHeader() const {
    bool counts = cells_.size() > 3;
    bool named = false;
    for (size_t i = 0; i + 1 < cells_.size(); ++i) {
      counts = counts && cells_[i] == std::to_string(i);
      named = named || !(IsMissing(cells_[i]) || ToNumber(cells_[i]));
    }
    return named || counts || !settings_.target.empty();
  }

  static bool IsMissing(std::string_view cell) {
    return std::ranges::find(kMissing, cell) != std::end(kMissing);
  }

  void ReadHeader() {
    names_ = cells_;
    if (const auto unnamed = std::ranges::find(names_, ""); unnamed != names_.end()) {
      rows_.Refuse(std::format("column {} has no name. Name it, or remove it if it numbers rows.",
                               unnamed - names_.begin() + 1));
    }
    if (!settings_.target.empty()) {
      if (const auto count = std::ranges::count(names_, settings_.target); count != 1) {
        rows_.Refuse(std::format(
            R"(`trainer.target` is "{}", and {} columns have that name. They run from {} to {}.)",
            settings_.target, count, Quote(names_.front()), Quote(names_.back())));
      }
      target_ = std::ranges::find(names_, settings_.target) - names_.begin();
    }
    table_.columns = names_;
    table_.columns.erase(table_.columns.begin() + target_);
  }

  void ReadExample() {
    const size_t expected = table_.width + 1;
    if (cells_.size() > expected) {
      rows_.Refuse(std::format("has {} values, but the first row has {}", cells_.size(), expected));
    }
    cells_.resize(expected);
    for (size_t i = 0; i < expected; ++i) {
      if (IsMissing(cells_[i])) RefuseCell(i, "is a missing value. Fill it in or remove the row.");
      const std::optional<double> number = ToNumber(cells_[i]);
      if (number) {
        CheckDecimalMark(i);
      } else if (i != target_) {
        RefuseCell(i, "is not a plain, finite number, as all but `trainer.target` must be");
      } else if (settings_.regression) {
        RefuseCell(i, "is not a plain, finite number");
      }
      if (i != target_) {
        table_.numbers.push_back(*number);
      } else if (number) {
        table_.targets.emplace_back(*number);
      } else {
        table_.targets.emplace_back(cells_[i]);
      }
    }
  }

  // Where a file has both marks, one of them groups thousands.
  void CheckDecimalMark(size_t i) {
    const size_t mark = cells_[i].find_first_of(".,");
    if (mark == std::string::npos) return;
    if (decimal_mark_ == 0) decimal_mark_ = cells_[i][mark];
    if (decimal_mark_ != cells_[i][mark]) {
      RefuseCell(i, "has another decimal mark than the numbers before it");
    }
  }

  static std::string Quote(const std::string& text) {
    return '"' + text.substr(0, kMaxQuotedBytes) + '"';
  }

  [[noreturn]] void RefuseCell(size_t i, std::string_view cause) const {
    rows_.Refuse(std::format("{} in column {} {}", Quote(cells_[i]),
                             names_.empty() ? std::to_string(i + 1) : Quote(names_[i]), cause));
  }

  CsvRows rows_;
  const DataSettings& settings_;
  std::vector<std::string> names_;
  std::vector<std::string> cells_;
  size_t target_ = 0;
  char decimal_mark_ = 0;
  Table table_;
};

}  // namespace

Table ReadCsv(const std::string& path, const DataSettings& settings) {
  return CsvReader(path, settings).Read();
}

}  // namespace lineal::trainer
