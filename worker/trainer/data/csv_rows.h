#ifndef LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_
#define LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/trainer/data/data_file.h"

namespace lineal::trainer {

// Splits a file into cells as RFC 4180 does, with any line ends. The separator is whichever of
// tab, semicolon and comma the first row has most of.
class CsvRows {
 public:
  // `file` must outlive this.
  explicit CsvRows(const DataFile& file);

  // Reads the next row that is not blank, without padding or empty cells at its end.
  bool Next(std::vector<std::string>& cells);

  char separator() const { return separator_; }
  // Of the last row, with its empty cells.
  size_t width() const { return width_; }

  // Throws an InvalidJob that names the file and the line of the last row.
  [[noreturn]] void Refuse(const std::string& cause) const;

 private:
  bool Consume(char c);
  bool ConsumeLineEnd();
  void SkipPadding();
  std::string ReadQuotedCell();
  std::string ReadCell();

  const DataFile& file_;
  std::string_view rest_;
  char separator_ = ',';
  size_t width_ = 0;
  int64_t line_ = 1;
  int64_t row_line_ = 1;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_
