#ifndef LINEAL_WORKER_TRAINER_CPU_ONEDNN_H_
#define LINEAL_WORKER_TRAINER_CPU_ONEDNN_H_

// LibTorch's own calls to oneDNN describe the operation anew each time, which takes as long as a
// small one. These keep the primitives. Only one thread may call them.

#include "worker/trainer/cpu/convolution.h"
#include "worker/trainer/cpu/product.h"

namespace lineal::trainer::cpu {

// True on several threads, and on processors that the kernels of tiles.h are not tuned for, but
// never in a build without oneDNN. Otherwise the functions below may not be called.
bool PrefersOneDnn(bool bf16, int threads);

void OneDnnProduct(const Product& product);

void OneDnnConvolve(const ConvolutionShape& shape, Elements in, Elements weights, Elements out);
// Overwrites the gradients of the weights and, unless it is null, of the input.
void OneDnnConvolveBackward(const ConvolutionShape& shape, Elements in, Elements weights,
                            Elements out_gradient, Elements in_gradient, float* weight_gradient);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_ONEDNN_H_
