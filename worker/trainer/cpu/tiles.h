#ifndef LINEAL_WORKER_TRAINER_CPU_TILES_H_
#define LINEAL_WORKER_TRAINER_CPU_TILES_H_

// The two kernels that products and convolutions are made of. Their unit of depth is a 32-bit
// word: one fp32 number, or two bf16 numbers of consecutive depths.

#include <hwy/aligned_allocator.h>

#include <cstdint>

#include "worker/trainer/cpu/elements.h"

namespace lineal::trainer::cpu {

inline int64_t CountWords(int64_t depth, Elements type) {
  return type.bf16 ? (depth + 1) / 2 : depth;
}

// Multiplies rows that may lie anywhere by one panel of columns.
struct Sweep {
  bool bf16;
  int64_t rows;
  int64_t columns;
  // Row r starts at `left + left_offsets[r]`, and is `runs` runs of `words` words. All in bytes.
  const char* left;
  const int64_t* left_offsets;
  int64_t runs = 1;
  int64_t run_stride = 0;
  int64_t words;
  int64_t word_stride = 4;
  // [runs x words, columns]. Whole vectors are read from it, and `panel_gap` words are skipped
  // after each run.
  const uint32_t* panel;
  int64_t panel_stride;
  int64_t panel_gap = 0;
  // Row r goes to `out + out_offsets[r]`. The rest is as in a Product.
  Elements out;
  const int64_t* out_offsets;
  const float* bias = nullptr;
  const float* addend = nullptr;
  bool relu = false;
};

struct Tiles {
  // Of a panel with this many columns.
  int64_t Stride(int64_t columns) const { return (columns + lanes - 1) / lanes * lanes; }

  // Copies [depth, columns] to [words, stride]. It fills whole vectors with zeros, and may write up
  // to `lanes` further rows.
  void (*pack)(Matrix from, int64_t depth, int64_t columns, uint32_t* panel, int64_t stride);
  void (*sweep)(const Sweep& sweep);
  // The fp32 numbers in a vector, and the most columns of a sweep.
  int64_t lanes;
  int64_t panel_columns;
  // Whether it uses instructions for bf16 products.
  bool bf16;
};

// For this processor's widest vectors.
const Tiles& GetTiles();

// Memory that only grows, for reuse from call to call.
template <typename T>
class Scratch {
 public:
  T* Get(int64_t size) {
    if (std::ssize(values_) < size) values_.resize(size);
    return values_.data();
  }

 private:
  hwy::AlignedVector<T> values_;
};

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_TILES_H_
