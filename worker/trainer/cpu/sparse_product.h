#ifndef LINEAL_WORKER_TRAINER_CPU_SPARSE_PRODUCT_H_
#define LINEAL_WORKER_TRAINER_CPU_SPARSE_PRODUCT_H_

#include <cstdint>

namespace lineal::trainer::cpu {

// One of the strides must be 1.
struct MatrixView {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

// Computes out = a x b on one AVX2 core, skipping the zeros of whichever factor saves more.
// Returns false, having written nothing, where a dense product is faster. That choice depends on
// the factors alone.
//
// A BLAS already runs at the processor's peak, so only less arithmetic beats it. Half or more of
// all ReLU outputs, of their gradients and of the pixels of many images are zero. Sparse
// libraries need far more zeros than that to win.
bool SparseProduct(const MatrixView& a, const MatrixView& b, const MatrixView& out);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_SPARSE_PRODUCT_H_
