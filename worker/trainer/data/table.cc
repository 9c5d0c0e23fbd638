#include "worker/trainer/data/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace lineal::trainer {
namespace {

template <typename T, std::endian kOrder = std::endian::little>
void Decode(const char* bytes, int64_t count, double* values) {
  for (int64_t i = 0; i < count; ++i) {
    std::array<char, sizeof(T)> element;
    std::memcpy(element.data(), bytes + i * sizeof(T), sizeof(T));
    if constexpr (kOrder != std::endian::native) std::ranges::reverse(element);
    values[i] = static_cast<double>(std::bit_cast<T>(element));
  }
}

constexpr auto kBig = std::endian::big;
constexpr ElementType kTypes[] = {
    {"|u1", 1, Decode<uint8_t>},       {"|i1", 1, Decode<int8_t>},
    {"|b1", 1, Decode<uint8_t>},       {"<u2", 2, Decode<uint16_t>},
    {"<i2", 2, Decode<int16_t>},       {"<u4", 4, Decode<uint32_t>},
    {"<i4", 4, Decode<int32_t>},       {"<u8", 8, Decode<uint64_t>},
    {"<i8", 8, Decode<int64_t>},       {"<f4", 4, Decode<float>},
    {"<f8", 8, Decode<double>},        {">i2", 2, Decode<int16_t, kBig>},
    {">i4", 4, Decode<int32_t, kBig>}, {">f4", 4, Decode<float, kBig>},
    {">f8", 8, Decode<double, kBig>},
};

}  // namespace

const ElementType* FindElementType(std::string_view name) {
  const ElementType* found = std::ranges::find(kTypes, name, &ElementType::name);
  return found == std::end(kTypes) ? nullptr : found;
}

}  // namespace lineal::trainer
