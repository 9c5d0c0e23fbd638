#include "worker/trainer/idx.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <format>
#include <utility>

namespace lineal::trainer {
namespace {

template <typename T>
double FromBigEndian(const char* data) {
  std::array<char, sizeof(T)> bytes;
  std::copy_n(data, sizeof(T), bytes.begin());
  if constexpr (std::endian::native == std::endian::little) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

struct ElementType {
  char code;
  size_t size;
  double (*decode)(const char*);
};

constexpr char kUnsignedByte = 0x08;
constexpr ElementType kTypes[] = {
    {kUnsignedByte, 1, FromBigEndian<uint8_t>},
    {0x09, 1, FromBigEndian<int8_t>},
    {0x0B, 2, FromBigEndian<int16_t>},
    {0x0C, 4, FromBigEndian<int32_t>},
    {0x0D, 4, FromBigEndian<float>},
    {0x0E, 8, FromBigEndian<double>},
};

struct Array {
  const ElementType* type;
  size_t rows = 0;
  size_t width = 0;
  std::string bytes;
};

Array ReadArray(DataFile& file) {
  const std::string magic = file.Read(4);
  const bool is_idx = magic.size() == 4 && magic[0] == 0 && magic[1] == 0 && magic[3] > 0;
  Array array{std::ranges::find(kTypes, is_idx ? magic[2] : 0, &ElementType::code)};
  if (array.type == std::end(kTypes)) {
    file.Refuse("is not an IDX file. For CSV data, leave out `trainer.labels`.");
  }
  size_t size = array.type->size;
  for (int axis = 0; axis < magic[3]; ++axis) {
    const std::string word = file.Read(4);
    if (word.size() < 4) file.Refuse("ends within its header");
    const auto length = static_cast<size_t>(FromBigEndian<uint32_t>(word.data()));
    if (length == 0) file.Refuse("holds no examples");
    if (__builtin_mul_overflow(size, length, &size)) file.Refuse("has a damaged header");
    if (axis == 0) array.rows = length;
  }
  array.width = size / array.type->size / array.rows;
  array.bytes = file.Read(size);
  if (array.bytes.size() < size || !file.Read(1).empty()) {
    file.Refuse(std::format("does not hold the {} bytes of data that its header states", size));
  }
  return array;
}

std::vector<double> Decode(const Array& array, const DataFile& file) {
  std::vector<double> numbers(array.rows * array.width);
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = array.type->decode(&array.bytes[i * array.type->size]);
    if (!std::isfinite(numbers[i])) {
      file.Refuse(std::format("example {} holds a value that is not finite", i / array.width + 1));
    }
  }
  return numbers;
}

}  // namespace

Table ReadIdx(const std::string& inputs_path, const std::string& targets_path) {
  DataFile inputs_file(inputs_path);
  DataFile targets_file(targets_path);
  Array inputs = ReadArray(inputs_file);
  const Array targets = ReadArray(targets_file);
  if (targets.width != 1) {
    targets_file.Refuse(std::format("has {} values per example, not one label", targets.width));
  }
  if (targets.rows != inputs.rows) {
    targets_file.Refuse(std::format("has {} labels for the {} examples of {}", targets.rows,
                                    inputs.rows, inputs_path));
  }
  Table table{.width = static_cast<int64_t>(inputs.width)};
  if (inputs.type->code == kUnsignedByte) {
    table.bytes = std::move(inputs.bytes);
  } else {
    table.numbers = Decode(inputs, inputs_file);
  }
  for (const double target : Decode(targets, targets_file)) table.targets.emplace_back(target);
  return table;
}

}  // namespace lineal::trainer
