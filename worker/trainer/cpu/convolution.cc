#include "worker/trainer/cpu/convolution.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/cpu/onednn.h"
#include "worker/trainer/cpu/tiles.h"

namespace lineal::trainer::cpu {
namespace {

using Words = hwy::AlignedVector<uint32_t>;

// The pixels whose gradients and inputs stay in the first-level cache together.
constexpr int64_t kBandPixels = 112;

// One image with a border of zeros, where each row of a filter covers one run of memory.
class Canvas {
 public:
  Canvas(int64_t height, int64_t width, int64_t border, int64_t pixel_words)
      : height_(height),
        width_(width),
        border_(border),
        pixel_words_(pixel_words),
        words_((height + 2 * border) * row_words() + GetTiles().lanes) {}

  int64_t pixel_words() const { return pixel_words_; }
  int64_t row_words() const { return (width_ + 2 * border_) * pixel_words_; }
  const char* bytes() const { return reinterpret_cast<const char*>(words_.data()); }
  // In bytes. The image starts at (0, 0).
  int64_t Offset(int64_t y, int64_t x) const {
    return 4 * ((y + border_) * row_words() + (x + border_) * pixel_words_);
  }
  uint32_t* Row(int64_t y) { return words_.data() + Offset(y, 0) / 4; }

  void Draw(Elements image, int64_t channels) {
    const int64_t size = channels * image.element_size();
    for (int64_t y = 0; y < height_; ++y, image = image + width_ * channels) {
      if (size == 4 * pixel_words_) {
        std::memcpy(Row(y), image.data, width_ * size);
        continue;
      }
      // An odd number of bf16 channels gets one more, of zeros.
      char* const row = reinterpret_cast<char*>(Row(y));
      for (int64_t at = 0; at < size; at += 2) {
        for (int64_t x = 0; x < width_; ++x) {
          std::memcpy(row + 4 * x * pixel_words_ + at, image.data + x * size + at, 2);
        }
      }
    }
  }

 private:
  int64_t height_;
  int64_t width_;
  int64_t border_;
  int64_t pixel_words_;
  Words words_;
};

// Slides a rectangle of taps over a canvas. Each tap is a [depth, columns] matrix.
class Filter {
 public:
  Filter(const std::vector<Matrix>& taps, int64_t tap_rows, int64_t depth, int64_t columns)
      : tap_rows_(tap_rows), taps_(std::ssize(taps)), columns_(columns) {
    const Tiles& tiles = GetTiles();
    const int64_t words = CountWords(depth, taps.front().first);
    for (int64_t column = 0; column < columns; column += tiles.panel_columns) {
      const int64_t count = std::min(tiles.panel_columns, columns - column);
      const int64_t stride = tiles.Stride(count);
      uint32_t* next = panels_.emplace_back((taps_ * words + tiles.lanes) * stride).data();
      for (Matrix tap : taps) {
        tap.first = tap.first + column * tap.column_stride;
        tiles.pack(tap, depth, count, next, stride);
        next += words * stride;
      }
    }
  }

  // With the first tap at `canvas_offset`, the result goes to this pixel of the output.
  void AddPlace(int64_t canvas_offset, int64_t pixel) {
    canvas_offsets_.push_back(canvas_offset);
    out_offsets_.push_back(pixel * columns_);
  }

  void Apply(const Canvas& canvas, Elements out) const {
    const Tiles& tiles = GetTiles();
    for (int64_t i = 0; i < std::ssize(panels_); ++i) {
      const int64_t count = std::min(tiles.panel_columns, columns_ - i * tiles.panel_columns);
      tiles.sweep({.bf16 = out.bf16,
                   .rows = std::ssize(out_offsets_),
                   .columns = count,
                   .left = canvas.bytes(),
                   .left_offsets = canvas_offsets_.data(),
                   .runs = tap_rows_,
                   .run_stride = 4 * canvas.row_words(),
                   .words = taps_ / tap_rows_ * canvas.pixel_words(),
                   .panel = panels_[i].data(),
                   .panel_stride = tiles.Stride(count),
                   .out = out + i * tiles.panel_columns,
                   .out_offsets = out_offsets_.data()});
    }
  }

 private:
  int64_t tap_rows_;
  int64_t taps_;
  int64_t columns_;
  std::vector<Words> panels_;
  std::vector<int64_t> canvas_offsets_;
  std::vector<int64_t> out_offsets_;
};

Matrix Tap(const ConvolutionShape& s, Elements weights, int64_t y, int64_t x) {
  return {weights + (y * s.size + x) * s.inputs * s.outputs, s.outputs};
}

int64_t InSize(const ConvolutionShape& s) { return s.height * s.width * s.inputs; }
int64_t OutSize(const ConvolutionShape& s) {
  return s.Reduced(s.height) * s.Reduced(s.width) * s.outputs;
}

void Forward(const ConvolutionShape& s, Elements in, Elements weights, Elements out) {
  const int64_t border = s.size / 2;
  Canvas canvas(s.height, s.width, border, CountWords(s.inputs, in));
  std::vector<Matrix> taps(s.size * s.size);
  for (int64_t i = 0; i < std::ssize(taps); ++i) taps[i] = Tap(s, weights, i / s.size, i % s.size);
  Filter filter(taps, s.size, s.inputs, s.outputs);
  for (int64_t y = 0, pixel = 0; y < s.height; y += s.stride) {
    for (int64_t x = 0; x < s.width; x += s.stride) {
      filter.AddPlace(canvas.Offset(y - border, x - border), pixel++);
    }
  }
  for (int64_t image = 0; image < s.batch; ++image) {
    canvas.Draw(in + image * InSize(s), s.inputs);
    filter.Apply(canvas, out + image * OutSize(s));
  }
}

// Pixels whose coordinates leave the same remainders by the stride meet the same taps, so each such
// class has a filter of its own.
void InputGradient(const ConvolutionShape& s, Elements weights, Elements out_gradient,
                   Elements in_gradient) {
  const int64_t border = s.size / 2;
  const auto taps_of = [&](int64_t remainder) {
    std::vector<int64_t> taps;
    for (int64_t tap = s.size; tap-- > 0;) {
      if ((remainder + border - tap) % s.stride == 0) taps.push_back(tap);
    }
    return taps;
  };
  Canvas canvas(s.Reduced(s.height), s.Reduced(s.width), border, CountWords(s.outputs, weights));
  std::vector<Filter> filters;
  for (int64_t remainders = 0; remainders < s.stride * s.stride; ++remainders) {
    const std::vector<int64_t> rows = taps_of(remainders / s.stride);
    const std::vector<int64_t> columns = taps_of(remainders % s.stride);
    std::vector<Matrix> taps;
    for (const int64_t y : rows) {
      for (const int64_t x : columns) taps.push_back(Tap(s, weights, y, x).Transposed());
    }
    if (taps.empty()) continue;
    Filter& filter = filters.emplace_back(taps, std::ssize(rows), s.outputs, s.inputs);
    for (int64_t y = remainders / s.stride; y < s.height; y += s.stride) {
      for (int64_t x = remainders % s.stride; x < s.width; x += s.stride) {
        filter.AddPlace(canvas.Offset((y + border - rows.front()) / s.stride,
                                      (x + border - columns.front()) / s.stride),
                        y * s.width + x);
      }
    }
  }
  for (int64_t image = 0; image < s.batch; ++image) {
    const Elements result = in_gradient + image * InSize(s);
    if (s.size < s.stride) std::memset(result.data, 0, InSize(s) * result.element_size());
    canvas.Draw(out_gradient + image * OutSize(s), s.outputs);
    for (const Filter& filter : filters) filter.Apply(canvas, result);
  }
}

// The depth runs over pixels. In bf16 a word holds the same pixel of two images, so that a tap's
// shift never splits one.
void WeightGradient(const ConvolutionShape& s, Elements in, Elements out_gradient, float* sums) {
  const Tiles& tiles = GetTiles();
  const int64_t border = s.size / 2;
  const int64_t height = s.Reduced(s.height);
  const int64_t width = s.Reduced(s.width);
  Canvas canvas(s.height, s.width, border, s.inputs);
  Words gradients(OutSize(s) + tiles.lanes);
  std::vector<int64_t> canvas_offsets;
  std::vector<int64_t> out_offsets;
  for (int64_t tap = 0; tap < s.size * s.size; ++tap) {
    for (int64_t channel = 0; channel < s.inputs; ++channel) {
      canvas_offsets.push_back(canvas.Offset(tap / s.size - border, tap % s.size - border) +
                               4 * channel);
      out_offsets.push_back((tap * s.inputs + channel) * s.outputs);
    }
  }
  const int64_t band = std::max<int64_t>(1, kBandPixels / width);
  const int64_t run_stride = 4 * s.stride * canvas.row_words();
  const int64_t together = 4 / in.element_size();
  for (int64_t image = 0; image < s.batch; image += together) {
    const int64_t images = std::min(together, s.batch - image);
    for (int64_t y = 0; y < s.height; ++y) {
      tiles.pack({in + image * InSize(s) + y * s.width * s.inputs, InSize(s)}, images,
                 s.width * s.inputs, canvas.Row(y), 0);
    }
    tiles.pack({out_gradient + image * OutSize(s), OutSize(s)}, images, OutSize(s),
               gradients.data(), 0);
    for (int64_t y = 0; y < height; y += band) {
      for (int64_t column = 0; column < s.outputs; column += tiles.panel_columns) {
        tiles.sweep({.bf16 = in.bf16,
                     .rows = std::ssize(out_offsets),
                     .columns = std::min(tiles.panel_columns, s.outputs - column),
                     .left = canvas.bytes() + y * run_stride,
                     .left_offsets = canvas_offsets.data(),
                     .runs = std::min(band, height - y),
                     .run_stride = run_stride,
                     .words = width,
                     .word_stride = 4 * s.stride * s.inputs,
                     .panel = gradients.data() + y * width * s.outputs + column,
                     .panel_stride = s.outputs,
                     .out = Elements(sums + column),
                     .out_offsets = out_offsets.data(),
                     .addend = sums + column});
      }
    }
  }
}

}  // namespace

void Convolve(const ConvolutionShape& shape, Elements in, Elements weights, Elements out,
              int threads) {
  (PrefersOneDnn(in.bf16, threads) ? OneDnnConvolve : Forward)(shape, in, weights, out);
}

void ConvolveBackward(const ConvolutionShape& shape, Elements in, Elements weights,
                      Elements out_gradient, Elements in_gradient, float* weight_gradient,
                      int threads) {
  if (PrefersOneDnn(in.bf16, threads)) {
    std::vector<float> sums(shape.size * shape.size * shape.inputs * shape.outputs);
    OneDnnConvolveBackward(shape, in, weights, out_gradient, in_gradient, sums.data());
    return GetKernels().add(sums.data(), weight_gradient, std::ssize(sums));
  }
  WeightGradient(shape, in, out_gradient, weight_gradient);
  if (in_gradient) InputGradient(shape, weights, out_gradient, in_gradient);
}

}  // namespace lineal::trainer::cpu
