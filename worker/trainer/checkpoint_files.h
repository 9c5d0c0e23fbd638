#ifndef LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_
#define LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "worker/trainer/data/data_file.h"

namespace lineal::trainer {

// A row-major array in host memory, which it does not own.
struct StoredArray {
  // As safetensors names it, such as "F32".
  std::string type;
  std::vector<int64_t> shape;
  std::string_view bytes;
};

using Metadata = std::map<std::string, std::string>;
using StoredArrays = std::map<std::string, StoredArray>;

// These throw if the file cannot be written.
void WriteText(const std::filesystem::path& path, std::string_view text);
void WriteSafetensors(const std::filesystem::path& path, const StoredArrays& arrays,
                      const Metadata& metadata);

// The arrays point into `file`. Throws InvalidJob.
StoredArrays ReadSafetensors(const DataFile& file, Metadata& metadata);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_
