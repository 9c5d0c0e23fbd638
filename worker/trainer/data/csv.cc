#include "worker/trainer/data/csv.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "worker/trainer/data/csv_cells.h"
#include "worker/trainer/data/csv_sheet.h"
#include "worker/trainer/data/unicode.h"

namespace lineal::trainer {
namespace {

// Each value of a text column is an input of its own.
constexpr size_t kMaxCategories = 1000;

// Names that differ only in case, in a final period or in the variant of a character are most
// likely one, typed twice. Single characters are exempt, since telling "a" from "A" is a common
// task.
class Spellings {
 public:
  // Returns the earlier name that this one looks like, if any.
  std::optional<std::string> Add(std::string_view name) {
    const auto starts_character = [](char c) { return (c & 0xC0) != 0x80; };
    if (std::ranges::count_if(name, starts_character) < 2) return std::nullopt;
    if (!seen_.emplace(name).second) return std::nullopt;
    const std::string key = Fold(name.substr(0, name.size() - name.ends_with('.')));
    const auto [earlier, added] = by_key_.try_emplace(key, name);
    return added ? std::nullopt : std::optional(earlier->second);
  }

 private:
  std::set<std::string> seen_;
  std::map<std::string, std::string> by_key_;
};

// Whether a comma or a point in this number could also be one that groups thousands.
bool MayGroupThousands(std::string_view number, size_t mark) {
  const size_t first = number.find_first_of("0123456789");
  return number.size() == mark + 4 && first < mark && mark - first <= 3 && number[first] != '0';
}

class CsvReader {
 public:
  CsvReader(const std::string& path, const DataSettings& settings)
      : file_(path),
        sheet_(file_, !settings.target.empty()),
        settings_(settings),
        target_(FindTarget()),
        spellings_(sheet_.width()) {}

  Table Read(const Table* training) {
    Table table = {.columns = training == nullptr ? Survey() : Adopt(*training),
                   .target_name = "the target, column " + Name(target_) + ","};
    auto numbers = std::make_shared<std::vector<double>>();
    ForCells([&](size_t i, std::string_view cell) {
      i == target_ ? table.targets.push_back(ReadTarget(cell))
                   : ReadInput(i, cell, table.columns[i - (i > target_)], *numbers);
    });
    if (doubt_ && !mark_is_decimal_) file_.Refuse(doubt_->first, doubt_->second);
    if (numbers->empty()) file_.Refuse("no column but the target holds values");
    const auto rows = std::ssize(table.targets);
    table.inputs = {.owner = numbers,
                    .data = reinterpret_cast<const char*>(numbers->data()),
                    .type = FindElementType("<f8"),
                    .rows = rows,
                    .shape = {std::ssize(*numbers) / rows}};
    return table;
  }

 private:
  struct Tally {
    size_t numbers = 0;
    size_t texts = 0;
    bool has_missing = false;
    // Each with the line where it first stands.
    std::map<std::string, int64_t> values;
  };

  size_t FindTarget() const {
    if (settings_.target.empty()) return sheet_.width() - 1;
    const std::vector<std::string>& names = sheet_.names();
    const std::string target = Normalize(settings_.target);
    if (const auto count = std::ranges::count(names, target); count != 1) {
      file_.Refuse(
          sheet_.first_line(),
          std::format(
              "`trainer.target` is {}, and {} columns have that name. They run from {} to {}.",
              Quote(target), count, Quote(names.front()), Quote(names.back())));
    }
    return std::ranges::find(names, target) - names.begin();
  }

  template <typename Visit>
  void ForCells(const Visit& visit) {
    for (const CsvRow& row : sheet_.examples()) {
      line_ = row.line;
      const CsvRow::Cells cells = sheet_.Cells(row);
      for (size_t i = 0; i < cells.size(); ++i) visit(i, cells[i]);
    }
  }

  std::vector<Column> Survey() {
    std::vector<Tally> tallies(sheet_.width());
    ForCells([&](size_t i, std::string_view cell) {
      Tally& tally = tallies[i];
      if (IsMissing(cell)) {
        tally.has_missing = true;
      } else {
        ++(LooksLikeNumber(cell) ? tally.numbers : tally.texts);
      }
    });
    if (std::ranges::any_of(tallies, [this](const Tally& tally) { return HoldsText(tally); })) {
      ForCells([&](size_t i, std::string_view cell) {
        Tally& tally = tallies[i];
        if (HoldsText(tally) && !IsMissing(cell) && tally.values.size() <= kMaxCategories) {
          tally.values.try_emplace(std::string(cell), line_);
        }
      });
    }
    std::vector<Column> columns;
    for (size_t i = 0; i < tallies.size(); ++i) {
      if (i != target_) columns.push_back(Describe(i, tallies[i]));
    }
    return columns;
  }

  // A column is one of numbers if at least half of its values are.
  bool HoldsText(const Tally& tally) const {
    return tally.texts > tally.numbers && !sheet_.names().empty();
  }

  Column Describe(size_t i, const Tally& tally) const {
    Column column = {.name = sheet_.names().empty() ? "" : sheet_.names()[i],
                     .has_missing = tally.has_missing,
                     .is_empty = tally.numbers + tally.texts == 0};
    if (const auto same = tally.values.find(column.name); same != tally.values.end()) {
      file_.Refuse(sheet_.first_line(),
                   std::format("{} names a column, and is also a value in it, in line {}. A file "
                               "with text columns needs a header, and only one.",
                               Quote(column.name), same->second));
    }
    const size_t limit = std::clamp(tally.texts / 2, kPlausibleClasses, kMaxCategories);
    if (tally.values.size() > limit) {
      const auto& [value, line] = *tally.values.begin();
      file_.Refuse(line,
                   std::format("column {} has more than {} different texts, such as {}. "
                               "Remove it if it identifies rows, or write it as plain numbers.",
                               Quote(column.name), limit, Quote(value)));
    }
    for (const auto& [value, line] : tally.values) {
      column.categories.emplace(value, std::ssize(column.categories));
    }
    return column;
  }

  // Returns the training file's columns, and learns its spellings.
  std::vector<Column> Adopt(const Table& training) {
    std::vector<std::string> names = sheet_.names();
    names.resize(sheet_.width());
    names.erase(names.begin() + target_);
    if (!std::ranges::equal(names, training.columns, {}, {}, &Column::name)) {
      file_.Refuse(sheet_.first_line(), "its inputs differ from those of " + settings_.data +
                                            " in number, name or order");
    }
    for (size_t i = 0; i < training.columns.size(); ++i) {
      for (const auto& [value, index] : training.columns[i].categories) {
        spellings_[i + (i >= target_)].Add(value);
      }
    }
    for (const Target& target : training.targets) {
      if (const auto* name = std::get_if<std::string>(&target)) spellings_[target_].Add(*name);
    }
    return training.columns;
  }

  Target ReadTarget(std::string_view cell) {
    if (IsMissing(cell)) Refuse(target_, cell, "is a missing value. Fill it in or remove the row.");
    if (settings_.regression || ToNumber(cell)) return ReadNumber(target_, cell);
    CheckSpelling(target_, cell);
    return std::string(cell);
  }

  void ReadInput(size_t i, std::string_view cell, const Column& column,
                 std::vector<double>& numbers) {
    if (column.is_empty) return;
    const bool missing = IsMissing(cell);
    if (column.categories.empty()) {
      numbers.push_back(missing ? NAN : ReadNumber(i, cell));
      if (column.has_missing) numbers.push_back(missing);
      return;
    }
    if (!missing) CheckSpelling(i, cell);
    const size_t first = numbers.size();
    numbers.resize(first + column.categories.size());
    const auto found = column.categories.find(std::string(cell));
    if (found != column.categories.end()) numbers[first + found->second] = 1;
  }

  void CheckSpelling(size_t i, std::string_view cell) {
    if (const std::optional<std::string> earlier = spellings_[i].Add(cell)) {
      Refuse(i, cell, "looks like " + Quote(*earlier) + ". Spell them the same, or clearly apart.");
    }
  }

  double ReadNumber(size_t i, std::string_view cell) {
    const std::optional<double> number = ToNumber(cell);
    if (!number) {
      Refuse(i, cell,
             "is not a plain, finite number, but the column is one of numbers. Write it without "
             "units or groups of digits, or leave a missing value empty.");
    }
    CheckDecimalMark(i, cell);
    return *number;
  }

  // Where a file has both marks, one of them groups thousands. The mark that is unusual beside its
  // separator needs one number that proves it decimal.
  void CheckDecimalMark(size_t i, std::string_view cell) {
    const size_t at = cell.find_first_of(".,");
    if (at == std::string_view::npos) return;
    if (mark_ == 0) {
      mark_ = cell[at];
      first_marked_ = std::format("{} in line {}", Quote(cell), line_);
    }
    if (mark_ != cell[at]) {
      Refuse(
          i, cell,
          "has another decimal mark than " + first_marked_ + ". Write thousands without a mark.");
    }
    const char usual = sheet_.separator() == ';' ? ',' : '.';
    mark_is_decimal_ = mark_is_decimal_ || mark_ == usual || !MayGroupThousands(cell, at);
    if (!mark_is_decimal_ && !doubt_) {
      doubt_ = {line_, Cause(i, cell,
                             std::format("may have decimals or thousands. Write decimals with "
                                         "\"{}\", and thousands without a mark.",
                                         usual))};
    }
  }

  std::string Name(size_t i) const {
    return sheet_.names().empty() ? std::to_string(i + 1) : Quote(sheet_.names()[i]);
  }

  std::string Cause(size_t i, std::string_view cell, std::string_view fault) const {
    return std::format("{} in column {} {}", Quote(cell), Name(i), fault);
  }

  [[noreturn]] void Refuse(size_t i, std::string_view cell, std::string_view fault) const {
    file_.Refuse(line_, Cause(i, cell, fault));
  }

  DataFile file_;
  CsvSheet sheet_;
  const DataSettings& settings_;
  size_t target_;
  std::vector<Spellings> spellings_;
  int64_t line_ = 0;
  char mark_ = 0;
  std::string first_marked_;
  bool mark_is_decimal_ = false;
  // The line and the cause to refuse the file with, unless its mark proves decimal.
  std::optional<std::pair<int64_t, std::string>> doubt_;
};

}  // namespace

Table ReadCsv(const std::string& path, const DataSettings& settings, const Table* training) {
  return CsvReader(path, settings).Read(training);
}

}  // namespace lineal::trainer
