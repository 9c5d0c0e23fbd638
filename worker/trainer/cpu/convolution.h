#ifndef LINEAL_WORKER_TRAINER_CPU_CONVOLUTION_H_
#define LINEAL_WORKER_TRAINER_CPU_CONVOLUTION_H_

#include <compare>
#include <cstdint>

#include "worker/trainer/cpu/elements.h"

namespace lineal::trainer::cpu {

// Images are [batch, height, width, channels] and weights [size, size, inputs, outputs]. The size
// is odd, and the padding size / 2.
struct ConvolutionShape {
  auto operator<=>(const ConvolutionShape&) const = default;
  int64_t Reduced(int64_t length) const { return (length - 1) / stride + 1; }

  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t inputs;
  int64_t outputs;
  int64_t size;
  int64_t stride;
};

// Both take the fastest way for the processor.
void Convolve(const ConvolutionShape& shape, Elements in, Elements weights, Elements out,
              int threads);
// Adds to the gradient of the weights, and writes that of the input unless it is null.
void ConvolveBackward(const ConvolutionShape& shape, Elements in, Elements weights,
                      Elements out_gradient, Elements in_gradient, float* weight_gradient,
                      int threads);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_CONVOLUTION_H_
