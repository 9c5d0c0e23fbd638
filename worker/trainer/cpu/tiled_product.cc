#include "worker/trainer/cpu/tiled_product.h"

#include <algorithm>

#include "worker/trainer/cpu/tiles.h"

namespace lineal::trainer::cpu {
namespace {

// Two panels of this depth stay in the first-level cache.
constexpr int64_t kBlockWords = 64;

}  // namespace

void TiledProduct(const Product& p) {
  thread_local Scratch<uint32_t> panel_memory;
  thread_local Scratch<int64_t> offset_memory;
  const Tiles& tiles = GetTiles();
  const int64_t width = tiles.panel_columns;
  const int64_t size = p.a.first.element_size();
  const bool in_place = p.a.column_stride == 1 && p.depth * size % 4 == 0;
  // A weight's gradient is as deep as the batch is large, and can be summed up in blocks.
  const bool blocked = !in_place && !p.out.first.bf16 && !p.relu;
  const int64_t block_depth = blocked ? std::min(p.depth, kBlockWords * 4 / size) : p.depth;
  const int64_t panel_size = (CountWords(block_depth, p.a.first) + tiles.lanes) * width;
  const int64_t left_panels = in_place ? 0 : (p.rows + width - 1) / width;
  uint32_t* const panel = panel_memory.Get((1 + left_panels) * panel_size);
  uint32_t* const packed = panel + panel_size;

  int64_t* const left_offsets = offset_memory.Get(2 * p.rows);
  int64_t* const out_offsets = left_offsets + p.rows;
  const int64_t rows = p.rows;
  const int64_t left_stride = in_place ? p.a.row_stride * size : 4;
  const int64_t out_stride = p.out.row_stride;
  for (int64_t first = 0, start = 0; first < rows; first += width) {
    for (int64_t i = 0; i < std::min(width, rows - first); ++i) {
      left_offsets[first + i] = start + i * left_stride;
      out_offsets[first + i] = (first + i) * out_stride;
    }
    start += in_place ? width * left_stride : 4 * panel_size;
  }

  for (int64_t done = 0; done < p.depth; done += block_depth) {
    const int64_t depth = std::min(block_depth, p.depth - done);
    const Elements a = p.a.first + done * p.a.column_stride;
    const Elements b = p.b.first + done * p.b.row_stride;
    for (int64_t i = 0; i < left_panels; ++i) {
      tiles.pack({a + i * width * p.a.row_stride, p.a.column_stride, p.a.row_stride}, depth,
                 std::min(width, rows - i * width), packed + i * panel_size, width);
    }
    const float* addend = done == 0 ? p.addend : reinterpret_cast<float*>(p.out.first.data);
    for (int64_t column = 0; column < p.columns; column += width) {
      const int64_t columns = std::min(width, p.columns - column);
      tiles.pack({b + column * p.b.column_stride, p.b.row_stride, p.b.column_stride}, depth,
                 columns, panel, tiles.Stride(columns));
      tiles.sweep({.bf16 = a.bf16,
                   .rows = rows,
                   .columns = columns,
                   .left = in_place ? a.data : reinterpret_cast<char*>(packed),
                   .left_offsets = left_offsets,
                   .words = CountWords(depth, a),
                   .word_stride = in_place ? 4 : 4 * width,
                   .panel = panel,
                   .panel_stride = tiles.Stride(columns),
                   .out = p.out.first + column,
                   .out_offsets = out_offsets,
                   .bias = done > 0 || p.bias == nullptr ? nullptr : p.bias + column,
                   .addend = addend == nullptr ? nullptr : addend + column,
                   .relu = p.relu});
    }
  }
}

}  // namespace lineal::trainer::cpu
