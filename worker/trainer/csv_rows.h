#ifndef LINEAL_WORKER_TRAINER_CSV_ROWS_H_
#define LINEAL_WORKER_TRAINER_CSV_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/trainer/data_file.h"

namespace lineal::trainer {

// Splits a file into cells as RFC 4180 does, with any line ends. The separator is whichever of
// tab, semicolon and comma the first row has most of.
class CsvRows {
 public:
  explicit CsvRows(const std::string& path);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;

  // Reads the next row that is not blank, without padding or empty cells at its end.
  bool Next(std::vector<std::string>& cells);

  char separator() const { return separator_; }

  // Throws an InvalidJob that names the file and the line of the last row.
  [[noreturn]] void Refuse(const std::string& cause) const;

 private:
  bool Consume(char c);
  bool ConsumeLineEnd();
  void SkipPadding();
  std::string ReadQuotedCell();
  std::string ReadCell();

  DataFile file_;
  std::string text_;
  std::string_view rest_;
  char separator_ = ',';
  int64_t line_ = 1;
  int64_t row_line_ = 1;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CSV_ROWS_H_
