#ifndef LINEAL_WORKER_TRAINER_CPU_ELEMENTS_H_
#define LINEAL_WORKER_TRAINER_CPU_ELEMENTS_H_

#include <cstdint>

namespace lineal::trainer::cpu {

// A pointer to fp32 or bf16 numbers. The kernels compute in fp32 either way.
struct Elements {
  Elements() = default;
  Elements(void* data, bool bf16) : data(static_cast<char*>(data)), bf16(bf16) {}
  explicit Elements(float* data) : Elements(data, false) {}

  int64_t element_size() const { return bf16 ? 2 : 4; }
  Elements operator+(int64_t count) const {
    return {data == nullptr ? nullptr : data + count * element_size(), bf16};
  }
  explicit operator bool() const { return data != nullptr; }

  char* data = nullptr;
  bool bf16 = false;
};

// One of the strides is 1.
struct Matrix {
  Matrix Transposed() const { return {first, column_stride, row_stride}; }

  Elements first;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_ELEMENTS_H_
