#ifndef LINEAL_WORKER_TRAINER_DATA_ARRAY_FILES_H_
#define LINEAL_WORKER_TRAINER_DATA_ARRAY_FILES_H_

#include "worker/trainer/data/data_file.h"
#include "worker/trainer/data/table.h"

namespace lineal::trainer {

bool IsNpy(const DataFile& file);

// Reads NumPy's .npy or the IDX format of MNIST, without copying. Throws InvalidJob, also for a
// value that is not finite.
Array ReadArray(const DataFile& file);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_ARRAY_FILES_H_
