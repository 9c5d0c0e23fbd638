#ifndef LINEAL_WORKER_TRAINER_CPU_TILED_PRODUCT_H_
#define LINEAL_WORKER_TRAINER_CPU_TILED_PRODUCT_H_

#include "worker/trainer/cpu/product.h"

namespace lineal::trainer::cpu {

// Multiplies on the calling thread. A call costs next to nothing, and a transposed first factor
// is never transposed in memory, which is what small layers and weight gradients lose in a BLAS.
void TiledProduct(const Product& product);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_TILED_PRODUCT_H_
