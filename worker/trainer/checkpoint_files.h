#ifndef LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_
#define LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lineal::trainer {

// A row-major array in host memory, which it does not own.
struct NamedArray {
  std::string name;
  std::vector<int64_t> shape;
  std::span<float> values;
};

using Metadata = std::map<std::string, std::string>;

// These throw if the file cannot be written or read.
void WriteText(const std::filesystem::path& path, std::string_view text);
void WriteSafetensors(const std::filesystem::path& path, const std::vector<NamedArray>& arrays,
                      const Metadata& metadata);
// Fills `arrays`, which the file must hold with these very shapes.
Metadata ReadSafetensors(const std::filesystem::path& path, const std::vector<NamedArray>& arrays);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CHECKPOINT_FILES_H_
