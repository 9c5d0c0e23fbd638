#ifndef LINEAL_WORKER_TRAINER_PRODUCT_H_
#define LINEAL_WORKER_TRAINER_PRODUCT_H_

#include <ATen/core/Tensor.h>

namespace lineal::trainer {

// What is done to a product before it is written.
struct Epilogue {
  at::Tensor bias;  // In fp32, or undefined.
  bool relu = false;
};

// Writes a x b to `out` by the fastest way for the device, and returns `out`. The factors have one
// type, and may be transposed. `out` is contiguous, and of that type or fp32.
at::Tensor Multiply(const at::Tensor& a, const at::Tensor& b, at::Tensor out,
                    const Epilogue& epilogue = {});

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_PRODUCT_H_
