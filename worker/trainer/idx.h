#ifndef LINEAL_WORKER_TRAINER_IDX_H_
#define LINEAL_WORKER_TRAINER_IDX_H_

#include <string>

#include "worker/trainer/data_file.h"

namespace lineal::trainer {

// Reads a pair of files in the format of MNIST. Throws InvalidJob.
Table ReadIdx(const std::string& inputs_path, const std::string& targets_path);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_IDX_H_
