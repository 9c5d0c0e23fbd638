#ifndef LINEAL_WORKER_TRAINER_DATA_CSV_SHEET_H_
#define LINEAL_WORKER_TRAINER_DATA_CSV_SHEET_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/trainer/data/csv_rows.h"
#include "worker/trainer/data/data_file.h"

namespace lineal::trainer {

// The table within a CSV file, without what people put around one: titles, a row of units, a
// repeated header, a row of totals, and columns with neither a name nor a value. It tells the log
// of each row that it leaves out.
class CsvSheet {
 public:
  // With `named`, the table is known to have a header. Throws InvalidJob with the line.
  CsvSheet(const DataFile& file, bool named);

  char separator() const { return separator_; }
  size_t width() const { return places_.size(); }
  // Empty without a header.
  const std::vector<std::string>& names() const { return names_; }
  // Of the header, or else of the first example.
  int64_t first_line() const { return first_line_; }
  // There is at least one.
  const std::vector<CsvRow>& examples() const { return rows_; }
  // One for each column.
  CsvRow::Cells Cells(const CsvRow& row) const;

 private:
  void DropTitles(const DataFile& file);
  void FindColumns(const DataFile& file);
  void TakeHeader(const DataFile& file);
  void DropUnitsAndRepeatedHeaders(const DataFile& file);
  void DropTotals(const DataFile& file);

  char separator_;
  std::vector<CsvRow> rows_;
  // Of each column, among a row's cells.
  std::vector<size_t> places_;
  std::vector<std::string> names_;
  int64_t first_line_ = 0;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CSV_SHEET_H_
