#include "worker/trainer/cpu/tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/trainer/cpu/tiles.cc"
#include <hwy/foreach_target.h>

#include "worker/trainer/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lineal::trainer::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxVectors = HWY_REGISTERS >= 32 ? 4 : 2;

HWY_INLINE void Transpose(hn::Vec<Words> (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    hn::Vec<Words> mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(Words(), rows[i], rows[i + kLanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(Words(), rows[i], rows[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

void Pack(Matrix from, int64_t depth, int64_t columns, uint32_t* panel, int64_t panel_stride) {
  const int64_t words = CountWords(depth, from.first);
  const int64_t size = from.first.element_size();
  if (from.column_stride == 1) {
    const int64_t stride = from.row_stride * size;
    const int64_t pairs = size == 2 ? depth / 2 : 0;
    const char* row = from.first.data;
    for (int64_t word = 0; word < pairs; ++word, row += 2 * stride, panel += panel_stride) {
      ForVectors(columns, [=](int64_t at, int64_t count) {
        const auto second = hn::ShiftLeft<16>(ReadHalfWords(row + stride + 2 * at, count));
        hn::StoreU(ReadHalfWords(row + 2 * at, count) | second, Words(), panel + at);
      });
    }
    for (int64_t word = pairs; word < words; ++word, row += stride, panel += panel_stride) {
      ForVectors(columns, [=](int64_t at, int64_t count) {
        hn::StoreU(
            size == 4 ? LoadSome(Words(), row + 4 * at, count) : ReadHalfWords(row + 2 * at, count),
            Words(), panel + at);
      });
    }
    return;
  }
  const hn::Repartition<uint16_t, Words> halves;
  const int64_t stride = from.column_stride * size;
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t word = 0; word < words; word += kLanes) {
      const char* corner = from.first.data + column * stride + 4 * word;
      const int64_t count = depth * size / 2 - 2 * word;
      hn::Vec<Words> block[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        block[i] = column + i < columns
                       ? hn::BitCast(Words(), LoadSome(halves, corner + i * stride, count))
                       : hn::Zero(Words());
      }
      Transpose(block);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        hn::StoreU(block[i], Words(), panel + (word + i) * panel_stride + column);
      }
    }
  }
}

template <bool kBf16>
HWY_INLINE Vector Accumulate(hn::Vec<Words> a, hn::Vec<Words> b, Vector sum) {
  if constexpr (kBf16) {
    const hn::Repartition<hwy::bfloat16_t, Words> pairs;
    Vector odd = All(0);
    sum = hn::ReorderWidenMulAccumulate(Floats(), hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum,
                                        odd);
    return hn::RearrangeToOddPlusEven(sum, odd);
  } else {
    return hn::MulAdd(hn::BitCast(Floats(), a), hn::BitCast(Floats(), b), sum);
  }
}

// A tile's sums take up to half of the vector registers, and its rows' pointers fit in the others.
template <bool kBf16, int kVectors>
HWY_NOINLINE void SweepTiles(const Sweep& arguments) {
  constexpr int kRows = std::min(12U, HWY_REGISTERS / 2 / std::bit_ceil(unsigned{kVectors}));
  const Sweep s = arguments;  // A copy cannot alias the output.
  const int64_t last_count = s.columns - (kVectors - 1) * kLanes;
  Vector bias[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    bias[v] = s.bias == nullptr ? All(0) : Read(s.bias, v * kLanes, s.columns - v * kLanes);
  }
  for (int64_t row = 0; row < s.rows; row += kRows) {
    const char* left[kRows];
    Vector sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
      // Past the end, the last row is computed again and not stored.
      const int64_t index = std::min(row + r, s.rows - 1);
      left[r] = s.left + s.left_offsets[index];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = bias[v];
        if (s.addend != nullptr) __builtin_prefetch(s.addend + s.out_offsets[index] + v * kLanes);
      }
    }
    const uint32_t* right = s.panel;
    int64_t run = 0;
    do {
      int64_t at = run * s.run_stride;
      const int64_t end = at + s.words * s.word_stride;
      do {
#pragma GCC unroll 16
        for (int r = 0; r < kRows; ++r) {
          uint32_t word = 0;
          std::memcpy(&word, left[r] + at, sizeof word);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = Accumulate<kBf16>(hn::LoadU(Words(), right + v * kLanes),
                                           hn::Set(Words(), word), sums[r][v]);
          }
        }
        right += s.panel_stride;
      } while ((at += s.word_stride) != end);
      right += s.panel_gap;
    } while (++run < s.runs);

    const auto store = [&](Elements out, int64_t rows, int64_t last)
                           __attribute__((always_inline)) {
#pragma GCC unroll 16
                             for (int r = 0; r < kRows; ++r) {
                               if (r >= rows) break;
                               const int64_t first = s.out_offsets[row + r];
#pragma GCC unroll 4
                               for (int v = 0; v < kVectors; ++v) {
                                 const int64_t count = v + 1 < kVectors ? kLanes : last;
                                 Vector sum = sums[r][v];
                                 if (!out.bf16 && s.addend != nullptr)
                                   sum += Read(s.addend, first + v * kLanes, count);
                                 Write(s.relu ? Relu(sum) : sum, out, first + v * kLanes, count);
                               }
                             }
                           };
    // Whole tiles get code without their branches.
    if (row + kRows > s.rows || last_count < kLanes) {
      store(s.out, s.rows - row, last_count);
    } else if (kBf16 && s.out.bf16) {
      store({s.out.data, true}, kRows, kLanes);
    } else {
      store({s.out.data, false}, kRows, kLanes);
    }
  }
}

template <int kVectors = kMaxVectors>
void SweepPanel(const Sweep& sweep) {
  if constexpr (kVectors > 1) {
    if (sweep.columns <= (kVectors - 1) * kLanes) return SweepPanel<kVectors - 1>(sweep);
  }
  sweep.bf16 ? SweepTiles<true, kVectors>(sweep) : SweepTiles<false, kVectors>(sweep);
}

Tiles Table() {
  return {.pack = Pack,
          .sweep = SweepPanel<>,
          .lanes = kLanes,
          .panel_columns = kMaxVectors * kLanes,
          .bf16 = HWY_TARGET == HWY_AVX3_ZEN4};
}

}  // namespace
}  // namespace lineal::trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lineal::trainer::cpu {

HWY_EXPORT(Table);

const Tiles& GetTiles() {
  static const Tiles kTiles = HWY_DYNAMIC_DISPATCH(Table)();
  return kTiles;
}

}  // namespace lineal::trainer::cpu
#endif
