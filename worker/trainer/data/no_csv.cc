// Takes the place of csv*.cc and unicode.cc in a build without DuckDB or ICU.

#include "worker/trainer/data/csv.h"
#include "worker/trainer/data/unicode.h"

namespace lineal::trainer {

Text DecodeText(const DataFile& file) { return {file.owner(), file.bytes()}; }

Table ReadCsv(const std::string& path, const DataSettings&, const Table*) {
  throw InvalidJob(path +
                   ": this trainer reads no CSV, since it was built without DuckDB or ICU. Save "
                   "the data as .npy files, and set `trainer.labels`.");
}

}  // namespace lineal::trainer
