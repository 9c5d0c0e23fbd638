#ifndef LINEAL_WORKER_TRAINER_CSV_H_
#define LINEAL_WORKER_TRAINER_CSV_H_

#include <string>

#include "worker/trainer/data_file.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

// Reads numeric inputs and the target column of `settings`. Throws InvalidJob with the line.
Table ReadCsv(const std::string& path, const DataSettings& settings);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CSV_H_
