#ifndef LINEAL_WORKER_TRAINER_CPU_PRODUCT_H_
#define LINEAL_WORKER_TRAINER_CPU_PRODUCT_H_

#include <cstdint>

#include "worker/trainer/cpu/elements.h"

namespace lineal::trainer::cpu {

// out = a x b + bias + addend, and then ReLU. The factors have one type.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;
  // Row-major.
  Matrix out;
  const float* bias = nullptr;
  // Laid out like `out`, which must then be fp32 and may be the same memory.
  const float* addend = nullptr;
  bool relu = false;
};

// Takes the fastest way for the processor. `out` must be contiguous.
void Multiply(const Product& product, int threads);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_PRODUCT_H_
