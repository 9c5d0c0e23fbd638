#include "worker/trainer/sparse_product.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#define LINEAL_AVX2 [[gnu::target("avx2,fma,bmi,popcnt")]]

namespace lineal::trainer {
namespace {

constexpr int64_t kLanes = 8;
// Eight sums in flight hide the latency of two FMA units.
constexpr int64_t kVectors = 8;
// A tile of `b` fills half of the first-level cache, and a bit mask spans its depth.
constexpr int64_t kWidth = kLanes * kVectors;
constexpr int64_t kDepth = 64;
// Above this share of non-zeros, a dense product is faster.
constexpr double kMaxDensity = 0.7;

// Sets bit k of masks[i] where a[i, first + k] is not zero. NaN is not zero.
LINEAL_AVX2 void FindNonZeros(const MatrixView& a, int64_t first, uint64_t* masks) {
  const int64_t depth = std::min(kDepth, a.columns - first);
  const float* block = a.data + first * a.column_stride;
  if (a.column_stride != 1) {
    for (int64_t k = 0; k < depth; ++k) {
      const float* column = block + k * a.column_stride;
      const int64_t rows = a.rows;
      for (int64_t i = 0; i < rows; ++i) masks[i] |= column[i] != 0 ? uint64_t{1} << k : 0;
    }
    return;
  }
  for (int64_t i = 0; i < a.rows; ++i) {
    const float* row = block + i * a.row_stride;
    uint64_t mask = 0;
    int64_t k = 0;
    for (; k + kLanes <= depth; k += kLanes) {
      const __m256 set = _mm256_cmp_ps(_mm256_loadu_ps(row + k), _mm256_setzero_ps(), _CMP_NEQ_UQ);
      mask |= static_cast<uint64_t>(_mm256_movemask_ps(set)) << k;
    }
    for (; k < depth; ++k) mask |= uint64_t{row[k] != 0} << k;
    masks[i] = mask;
  }
}

LINEAL_AVX2 void CopyTile(const MatrixView& b, int64_t first, int64_t column, float* tile) {
  const int64_t depth = std::min(kDepth, b.rows - first);
  for (int64_t k = 0; k < depth; ++k) {
    const float* row = b.data + (first + k) * b.row_stride + column * b.column_stride;
    if (b.column_stride == 1) {
      for (int64_t j = 0; j < kWidth; j += kLanes) {
        _mm256_store_ps(tile + k * kWidth + j, _mm256_loadu_ps(row + j));
      }
    } else {
      for (int64_t j = 0; j < kWidth; ++j) tile[k * kWidth + j] = row[j * b.column_stride];
    }
  }
}

// Adds a[:, first : first + kDepth] x tile to `out`, which the first tile overwrites.
LINEAL_AVX2 void AddTile(const MatrixView a, int64_t first, const uint64_t* masks,
                         const float* tile, float* out, int64_t out_stride) {
  const float* row = a.data + first * a.column_stride;
  for (int64_t i = 0; i < a.rows; ++i, row += a.row_stride, out += out_stride) {
    __m256 sums[kVectors];
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) {
      sums[v] = first == 0 ? _mm256_setzero_ps() : _mm256_loadu_ps(out + v * kLanes);
    }
    for (uint64_t mask = masks[i]; mask != 0; mask &= mask - 1) {
      const auto k = static_cast<int64_t>(_tzcnt_u64(mask));
      const __m256 factor = _mm256_broadcast_ss(row + k * a.column_stride);
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v) {
        sums[v] = _mm256_fmadd_ps(factor, _mm256_load_ps(tile + k * kWidth + v * kLanes), sums[v]);
      }
    }
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) _mm256_storeu_ps(out + v * kLanes, sums[v]);
  }
}

}  // namespace

LINEAL_AVX2 int64_t SparseProduct(const MatrixView& a, const MatrixView& b, float* out,
                                  int64_t out_stride) {
  const int64_t columns = b.columns / kWidth * kWidth;
  if (columns == 0) return 0;
  const int64_t blocks = (a.columns + kDepth - 1) / kDepth;
  std::vector<uint64_t> masks(blocks * a.rows);
  for (int64_t block = 0; block < blocks; ++block) {
    FindNonZeros(a, block * kDepth, &masks[block * a.rows]);
  }
  int64_t non_zeros = 0;
  for (const uint64_t mask : masks) non_zeros += std::popcount(mask);
  if (non_zeros > kMaxDensity * a.rows * a.columns) return 0;

  alignas(64) float tile[kDepth * kWidth];
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t column = 0; column < columns; column += kWidth) {
      CopyTile(b, block * kDepth, column, tile);
      AddTile(a, block * kDepth, &masks[block * a.rows], tile, out + column, out_stride);
    }
  }
  return columns;
}

}  // namespace lineal::trainer
#else
int64_t lineal::trainer::SparseProduct(const MatrixView&, const MatrixView&, float*, int64_t) {
  return 0;
}
#endif
