#include "worker/trainer/cpu/product.h"

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/cpu/onednn.h"
#include "worker/trainer/cpu/sparse_product.h"
#include "worker/trainer/cpu/tiled_product.h"
#include "worker/trainer/cpu/tiles.h"

namespace lineal::trainer::cpu {
namespace {

// Below this many multiplications, a call to oneDNN costs more than it can gain.
constexpr int64_t kSmallProduct = 1 << 18;

MatrixView View(const Matrix& matrix, int64_t rows, int64_t columns) {
  return {reinterpret_cast<float*>(matrix.first.data), rows, columns, matrix.row_stride,
          matrix.column_stride};
}

bool SkipZeros(const Product& p) {
  thread_local Scratch<float> memory;
  float* const sums = memory.Get(p.rows * p.columns);
  if (!SparseProduct(View(p.a, p.rows, p.depth), View(p.b, p.depth, p.columns),
                     {sums, p.rows, p.columns, p.columns, 1})) {
    return false;
  }
  GetKernels().finish_product(sums, p);
  return true;
}

}  // namespace

void Multiply(const Product& product, int threads) {
  const bool bf16 = product.a.first.bf16;
  if (product.rows * product.columns * product.depth <= kSmallProduct) return TiledProduct(product);
  // Wider vectors or more threads make the dense product the faster one.
  if (threads == 1 && GetTiles().lanes == 8 && !bf16 && SkipZeros(product)) return;
  PrefersOneDnn(bf16, threads) ? OneDnnProduct(product) : TiledProduct(product);
}

}  // namespace lineal::trainer::cpu
