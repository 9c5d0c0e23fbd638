#ifndef LINEAL_WORKER_TRAINER_TENSOR_FILES_H_
#define LINEAL_WORKER_TRAINER_TENSOR_FILES_H_

#include <filesystem>

#include "worker/trainer/checkpoint_files.h"
#include "worker/trainer/layers.h"

namespace lineal::trainer {

void SaveTensors(const std::filesystem::path& path, const NamedTensors& tensors,
                 const Metadata& metadata);

// Fills `tensors`, and throws InvalidJob if the file lacks one in its shape. With `partly` it only
// says so, as long as the file has at least one.
Metadata LoadTensors(const std::filesystem::path& path, const NamedTensors& tensors,
                     bool partly = false);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_TENSOR_FILES_H_
