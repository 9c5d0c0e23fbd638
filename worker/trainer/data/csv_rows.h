#ifndef LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_
#define LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/trainer/data/data_file.h"

namespace lineal::trainer {

class CsvRow {
 public:
  // Views into the row.
  using Cells = std::vector<std::string_view>;

  void Add(std::string_view cell);
  Cells cells() const;

  // Where it starts, from 1.
  int64_t line = 0;

 private:
  // Each cell ends with a NUL. That takes a fraction of the memory of a string for each.
  std::string joined_;
};

struct CsvRows {
  char separator;
  // Without the blank ones. Their cells are normalized.
  std::vector<CsvRow> rows;
};

// Splits a file into cells with DuckDB's reader. Throws InvalidJob with the line.
CsvRows SplitCsv(const DataFile& file);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CSV_ROWS_H_
