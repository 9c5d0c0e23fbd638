#include "worker/trainer/data/csv.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <string_view>

#include "worker/trainer/data/csv_rows.h"

namespace lineal::trainer {
namespace {

constexpr std::string_view kMissing[] = {"",    "?",   "NA",   "N/A",  "n/a", "#N/A",
                                         "NaN", "nan", "NULL", "null", "\\N"};
constexpr size_t kMaxQuotedBytes = 40;
// Each value of a text column is an input of its own.
constexpr size_t kMaxCategories = 1000;

class CsvReader {
 public:
  CsvReader(const std::string& path, const DataSettings& settings)
      : file_(path), rows_(file_), settings_(settings) {}

  // A column is one of numbers if at least half of its values are.
  std::vector<Column> Survey() {
    struct Tally {
      size_t numbers = 0;
      size_t texts = 0;
      std::map<std::string, int64_t> values;
    };
    std::vector<Tally> tallies;
    std::vector<Column> columns;
    ForExamples([&] {
      tallies.resize(width_);
      columns.resize(width_);
      for (size_t i = 0; i < width_; ++i) {
        if (IsMissing(cells_[i])) {
          columns[i].has_missing = true;
          continue;
        }
        ++(ToNumber(cells_[i]) ? tallies[i].numbers : tallies[i].texts);
        if (tallies[i].values.size() <= kMaxCategories) tallies[i].values.try_emplace(cells_[i]);
      }
    });
    for (size_t i = 0; i < width_; ++i) {
      Tally& tally = tallies[i];
      if (i == target_ || names_.empty()) continue;
      columns[i].name = names_[i];
      if (tally.texts <= tally.numbers) continue;
      if (tally.values.contains(names_[i])) {
        file_.Refuse("line 1: " + Quote(names_[i]) +
                     " names a column, and is also a value in it. "
                     "A file with text columns needs a header, and only one.");
      }
      const size_t limit = std::clamp(tally.texts / 2, kPlausibleClasses, kMaxCategories);
      if (tally.values.size() > limit) {
        file_.Refuse(
            std::format("column {} has more than {} different texts, such as {}. Remove "
                        "it if it identifies rows, or write it as plain numbers.",
                        Quote(names_[i]), limit, Quote(tally.values.begin()->first)));
      }
      int64_t next = 0;
      for (auto& [value, index] : tally.values) index = next++;
      columns[i].categories = std::move(tally.values);
    }
    columns.erase(columns.begin() + target_);
    return columns;
  }

  Table Read(std::vector<Column> columns) {
    Table table = {.columns = std::move(columns)};
    auto numbers = std::make_shared<std::vector<double>>();
    ForExamples([&] {
      if (table.targets.empty()) CheckNames(table.columns);
      for (size_t i = 0; i < width_; ++i) {
        i == target_ ? table.targets.push_back(ReadTarget())
                     : ReadInput(i, table.columns[i - (i > target_)], *numbers);
      }
    });
    const auto rows = std::ssize(table.targets);
    table.inputs = {.owner = numbers,
                    .data = reinterpret_cast<const char*>(numbers->data()),
                    .type = FindElementType("<f8"),
                    .rows = rows,
                    .shape = {std::ssize(*numbers) / rows}};
    return table;
  }

 private:
  // Calls `visit` with each example in `cells_`. A reader can do this once.
  template <typename Visit>
  void ForExamples(const Visit& visit) {
    if (!rows_.Next(cells_)) rows_.Refuse("the file is empty");
    if (cells_.size() < 2) {
      rows_.Refuse(
          "expected the names of at least two columns, between commas, semicolons or tabs. "
          "Remove any title above them.");
    }
    width_ = cells_.size();
    target_ = width_ - 1;
    if (IsHeader()) {
      ReadHeader();
      if (!rows_.Next(cells_)) rows_.Refuse("no examples follow the header");
    }
    do {
      if (cells_.size() > width_ || rows_.width() < width_) {
        rows_.Refuse(std::format("has {} values, but the first row has {}", cells_.size(), width_));
      }
      cells_.resize(width_);
      visit();
    } while (rows_.Next(cells_));
  }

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
  }

  void CheckNames(const std::vector<Column>& columns) const {
    std::vector<std::string> names = names_;
    names.resize(width_);
    names.erase(names.begin() + target_);
    if (std::ranges::equal(names, columns, {}, {}, &Column::name)) return;
    file_.Refuse("its inputs differ from those of " + settings_.data + " in number, name or order");
  }

  Target ReadTarget() {
    const std::string& cell = cells_[target_];
    if (IsMissing(cell)) RefuseCell(target_, "is a missing value. Fill it in or remove the row.");
    if (!settings_.regression && !ToNumber(cell)) return cell;
    return ReadNumber(target_);
  }

  void ReadInput(size_t i, const Column& column, std::vector<double>& numbers) {
    if (column.categories.empty()) {
      const bool missing = IsMissing(cells_[i]);
      numbers.push_back(missing ? NAN : ReadNumber(i));
      if (column.has_missing) numbers.push_back(missing);
      return;
    }
    const size_t first = numbers.size();
    numbers.resize(first + column.categories.size());
    const auto found = column.categories.find(cells_[i]);
    if (found != column.categories.end()) numbers[first + found->second] = 1;
  }

  double ReadNumber(size_t i) {
    const std::optional<double> number = ToNumber(cells_[i]);
    if (!number) RefuseCell(i, "is not a plain, finite number, but the column is one of numbers");
    CheckDecimalMark(i);
    return *number;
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

  DataFile file_;
  CsvRows rows_;
  const DataSettings& settings_;
  std::vector<std::string> names_;
  std::vector<std::string> cells_;
  size_t width_ = 0;
  size_t target_ = 0;
  char decimal_mark_ = 0;
};

}  // namespace

Table ReadCsv(const std::string& path, const DataSettings& settings, const Table* training) {
  return CsvReader(path, settings)
      .Read(training == nullptr ? CsvReader(path, settings).Survey() : training->columns);
}

}  // namespace lineal::trainer
