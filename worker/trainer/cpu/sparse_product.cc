#include "worker/trainer/cpu/sparse_product.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <vector>

#define LINEAL_AVX2 [[gnu::target("avx2,fma,bmi")]]

namespace lineal::trainer::cpu {
namespace {

constexpr int64_t kLanes = 8;
// Eight sums in flight hide the latency of two FMA units.
constexpr int64_t kVectors = 8;
// A square tile of the dense factor fills half of the first-level cache, and a mask spans it.
constexpr int64_t kWidth = kLanes * kVectors;
// The time of a multiplication in a dense product, relative to one here.
constexpr double kDenseCost = 0.7;
// A BLAS is no faster with fewer columns than this.
constexpr int64_t kDenseWidth = 16;

struct alignas(64) Line {
  float values[kWidth];
};

int64_t CountParts(int64_t size, int64_t part) { return (size + part - 1) / part; }

float* At(const MatrixView& m, int64_t row, int64_t column) {
  return m.data + row * m.row_stride + column * m.column_stride;
}

MatrixView Transposed(const MatrixView& m) {
  return {m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

// Ends where `m` does, if that is sooner.
MatrixView Block(const MatrixView& m, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  return {At(m, row, column), std::min(rows, m.rows - row), std::min(columns, m.columns - column),
          m.row_stride, m.column_stride};
}

// The multiplications with `sparse` on the left, estimated from an evenly spread sample.
double Cost(const MatrixView& sparse, int64_t columns) {
  constexpr int kSamples = 128;
  int non_zeros = 0;
  uint32_t row = 0;
  uint32_t column = 0;
  for (int i = 0; i < kSamples; ++i) {
    row += 0xC13FA9A9;  // The R2 low-discrepancy sequence, in fixed point.
    column += 0x91E10DA5;
    non_zeros += *At(sparse, row * sparse.rows >> 32, column * sparse.columns >> 32) != 0;
  }
  return 1.0 * non_zeros / kSamples * sparse.rows * sparse.columns * CountParts(columns, kWidth) *
         kWidth;
}

// Reads 8 columns of 8 values, and writes them as 8 rows.
LINEAL_AVX2 void Transpose8x8(const float* from, int64_t from_stride, float* to,
                              int64_t to_stride) {
  for (int64_t half = 0; half < kLanes; half += 4) {
    __m256 in[4];
    for (int64_t i = 0; i < 4; ++i) {
      in[i] =
          _mm256_loadu2_m128(from + (i + 4) * from_stride + half, from + i * from_stride + half);
    }
    const __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]);
    const __m256 high01 = _mm256_unpackhi_ps(in[0], in[1]);
    const __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]);
    const __m256 high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_storeu_ps(to + half * to_stride, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_stride, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(to + (half + 2) * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_stride, _mm256_shuffle_ps(high01, high23, 0xEE));
  }
}

// The two have the same shape.
LINEAL_AVX2 void Copy(MatrixView from, MatrixView to) {
  if (to.column_stride != 1) {
    from = Transposed(from);
    to = Transposed(to);
  }
  const bool transposes = from.column_stride != 1;
  const int64_t vector_rows = transposes ? to.rows / kLanes * kLanes : to.rows;
  const int64_t vector_columns = to.columns / kLanes * kLanes;
  for (int64_t i = 0; i < vector_rows; i += transposes ? kLanes : 1) {
    for (int64_t j = 0; j < vector_columns; j += kLanes) {
      if (transposes) {
        Transpose8x8(At(from, i, j), from.column_stride, At(to, i, j), to.row_stride);
      } else {
        _mm256_storeu_ps(At(to, i, j), _mm256_loadu_ps(At(from, i, j)));
      }
    }
  }
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t j = i < vector_rows ? vector_columns : 0; j < to.columns; ++j) {
      *At(to, i, j) = *At(from, i, j);
    }
  }
}

// The first values of `lines`, in the shape of `like`.
MatrixView View(Line* lines, const MatrixView& like) {
  return {lines->values, like.rows, like.columns, kWidth, 1};
}

// Bit k is set where value k, of the first `count`, is not zero. NaN is not zero.
LINEAL_AVX2 uint64_t FindNonZeros(const Line& line, int64_t count) {
  uint64_t mask = 0;
  for (int64_t k = 0; k < kWidth; k += kLanes) {
    const __m256 set =
        _mm256_cmp_ps(_mm256_load_ps(line.values + k), _mm256_setzero_ps(), _CMP_NEQ_UQ);
    mask |= static_cast<uint64_t>(_mm256_movemask_ps(set)) << k;
  }
  return mask & (~uint64_t{0} >> (kWidth - count));
}

// Adds factors x tile to `sum`, or with `first` overwrites it.
LINEAL_AVX2 void AddProduct(const Line& factors, uint64_t mask, const Line* tile, bool first,
                            Line& sum) {
  __m256 sums[kVectors];
  for (int64_t v = 0; v < kVectors; ++v) {
    sums[v] = first ? _mm256_setzero_ps() : _mm256_load_ps(sum.values + v * kLanes);
  }
  for (; mask != 0; mask &= mask - 1) {
    const uint64_t k = _tzcnt_u64(mask);
    const __m256 factor = _mm256_broadcast_ss(factors.values + k);
    for (int64_t v = 0; v < kVectors; ++v) {
      sums[v] = _mm256_fmadd_ps(factor, _mm256_load_ps(tile[k].values + v * kLanes), sums[v]);
    }
  }
  for (int64_t v = 0; v < kVectors; ++v) _mm256_store_ps(sum.values + v * kLanes, sums[v]);
}

LINEAL_AVX2 void Multiply(const MatrixView& sparse, const MatrixView& dense,
                          const MatrixView& out) {
  const int64_t rows = sparse.rows;
  const int64_t blocks = CountParts(sparse.columns, kWidth);
  // Kept between calls: a block of rows for the sums, and one for each block of `sparse`.
  thread_local std::vector<Line> scratch;
  scratch.resize(std::max<size_t>(scratch.size(), (blocks + 1) * rows));
  Line* const sums = scratch.data();
  Line* const factors = sums + rows;
  std::vector<uint64_t> masks(blocks * rows);
  for (int64_t b = 0; b < blocks; ++b) {
    const MatrixView part = Block(sparse, 0, b * kWidth, rows, kWidth);
    Copy(part, View(&factors[b * rows], part));
    for (int64_t i = b * rows; i < (b + 1) * rows; ++i) {
      masks[i] = FindNonZeros(factors[i], part.columns);
    }
  }

  Line tile[kWidth] = {};
  for (int64_t column = 0; column < out.columns; column += kWidth) {
    for (int64_t b = 0; b < blocks; ++b) {
      const MatrixView part = Block(dense, b * kWidth, column, kWidth, kWidth);
      Copy(part, View(tile, part));
      for (int64_t i = 0; i < rows; ++i) {
        AddProduct(factors[b * rows + i], masks[b * rows + i], tile, b == 0, sums[i]);
      }
    }
    const MatrixView part = Block(out, 0, column, rows, kWidth);
    Copy(View(sums, part), part);
  }
}

}  // namespace

bool SparseProduct(const MatrixView& a, const MatrixView& b, const MatrixView& out) {
  const double left = Cost(a, b.columns);
  const double right = Cost(Transposed(b), a.rows);
  if (std::min(left, right) > kDenseCost * a.rows * a.columns * std::max(b.columns, kDenseWidth)) {
    return false;
  }
  if (left <= right) {
    Multiply(a, b, out);
  } else {
    Multiply(Transposed(b), Transposed(a), Transposed(out));
  }
  return true;
}

}  // namespace lineal::trainer::cpu
#else
bool lineal::trainer::cpu::SparseProduct(const MatrixView&, const MatrixView&, const MatrixView&) {
  return false;
}
#endif
