#ifndef LINEAL_WORKER_TRAINER_SPARSE_PRODUCT_H_
#define LINEAL_WORKER_TRAINER_SPARSE_PRODUCT_H_

#include <cstdint>

namespace lineal::trainer {

// One of the strides must be 1.
struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

// Computes the leading columns of a x b into `out` on one AVX2 core, skipping the zeros of `a`.
// Returns how many columns it wrote: none where a dense product is faster.
//
// A BLAS already runs at the processor's peak, so only less arithmetic beats it. About half of
// all ReLU outputs, of their gradients and of the pixels of many images are zero. Sparse
// libraries need far more zeros than that to win.
int64_t SparseProduct(const MatrixView& a, const MatrixView& b, float* out, int64_t out_stride);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_SPARSE_PRODUCT_H_
