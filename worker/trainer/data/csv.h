#ifndef LINEAL_WORKER_TRAINER_DATA_CSV_H_
#define LINEAL_WORKER_TRAINER_DATA_CSV_H_

#include <string>

#include "worker/trainer/data/table.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

// Reads the inputs and the target column of `settings`. A text column becomes one input for each of
// its values, and a missing number is NaN, beside an input that flags it. With `training`, the
// columns are read as they were there. Throws InvalidJob with the line.
Table ReadCsv(const std::string& path, const DataSettings& settings, const Table* training);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CSV_H_
