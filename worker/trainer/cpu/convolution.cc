#include "worker/trainer/cpu/convolution.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "worker/trainer/cpu/kernels.h"
#include "worker/trainer/cpu/onednn.h"
#include "worker/trainer/cpu/tiles.h"

namespace lineal::trainer::cpu {
namespace {

using Words = hwy::AlignedVector<uint32_t>;

// The pixels whose gradients and inputs stay in the first-level cache together.
constexpr int64_t kBandPixels = 112;
// This many images are filtered together, so that even their corners fill whole tiles.
constexpr int64_t kGroupImages = 8;
// With this many inputs, one tap's weights fill whole tiles.
constexpr int64_t kWideInputs = 32;

struct Interval {
  auto operator<=>(const Interval&) const = default;
  int64_t size() const { return end - first; }

  int64_t first;
  int64_t end;
};

// The i below `count` for which `start + i x step` lies from 0 to below `length`.
Interval Inside(int64_t start, int64_t step, int64_t count, int64_t length) {
  const auto steps_to = [=](int64_t place) {
    return std::clamp<int64_t>((place - start + step - 1) / step, 0, count);
  };
  return {steps_to(0), steps_to(length)};
}

struct Images {
  int64_t size() const { return height * width * channels; }

  int64_t height;
  int64_t width;
  int64_t channels;
};

Images In(const ConvolutionShape& s) { return {s.height, s.width, s.inputs}; }
Images Out(const ConvolutionShape& s) {
  return {s.Reduced(s.height), s.Reduced(s.width), s.outputs};
}

// Slides a rectangle of taps over images. Each tap is a matrix from their channels to the result's.
// Taps beyond the edge are skipped, which in small images is a sixth of the work.
class Filter {
 public:
  Filter(const std::vector<Matrix>& taps, int64_t tap_rows, Images from, Images to)
      : from_(from),
        to_(to),
        tap_rows_(tap_rows),
        tap_columns_(std::ssize(taps) / tap_rows),
        pixel_words_(CountWords(from.channels, taps.front().first)) {
    const Tiles& tiles = GetTiles();
    for (int64_t column = 0; column < to.channels; column += tiles.panel_columns) {
      const int64_t count = std::min(tiles.panel_columns, to.channels - column);
      const int64_t stride = tiles.Stride(count);
      uint32_t* next =
          panels_.emplace_back((std::ssize(taps) * pixel_words_ + tiles.lanes) * stride).data();
      for (Matrix tap : taps) {
        tap.first = tap.first + column * tap.column_stride;
        tiles.pack(tap, from.channels, count, next, stride);
        next += pixel_words_ * stride;
      }
    }
  }

  // With the first tap at (y, x), the result goes to this pixel. Nothing is written to it if no tap
  // meets the image.
  void AddPlace(int64_t y, int64_t x, int64_t pixel) {
    const Interval rows = Inside(y, 1, tap_rows_, from_.height);
    const Interval columns = Inside(x, 1, tap_columns_, from_.width);
    if (rows.size() == 0 || columns.size() == 0) return;
    Places& places = places_[{rows, columns}];
    places.from.push_back(4 * pixel_words_ * ((y + rows.first) * from_.width + x + columns.first));
    places.to.push_back(pixel * to_.channels);
  }

  // Call it once, after the last AddPlace.
  void Apply(int64_t batch, Elements in, Elements out) {
    const int64_t pixels = from_.height * from_.width;
    for (auto& [taps, places] : places_) {
      const size_t count = places.to.size();
      for (size_t i = 0; i < count * (kGroupImages - 1); ++i) {
        places.from.push_back(places.from[i] + 4 * pixel_words_ * pixels);
        places.to.push_back(places.to[i] + to_.size());
      }
    }
    for (int64_t first = 0; first < batch; first += kGroupImages) {
      const int64_t images = std::min(kGroupImages, batch - first);
      ApplyToGroup(images, InWholeWords(in + first * from_.size(), images * pixels),
                   out + first * to_.size());
    }
  }

 private:
  // Offsets as a Sweep takes them, one image after the other.
  struct Places {
    std::vector<int64_t> from;
    std::vector<int64_t> to;
  };

  // An odd number of bf16 channels gets one more, of zeros.
  const char* InWholeWords(Elements in, int64_t pixels) {
    const int64_t size = from_.channels * in.element_size();
    if (size == 4 * pixel_words_) return in.data;
    padded_.resize(pixels * pixel_words_);
    char* const padded = reinterpret_cast<char*>(padded_.data());
    for (int64_t at = 0; at < size; at += 2) {
      for (int64_t i = 0; i < pixels; ++i) {
        std::memcpy(padded + 4 * i * pixel_words_ + at, in.data + i * size + at, 2);
      }
    }
    return padded;
  }

  void ApplyToGroup(int64_t images, const char* in, Elements out) const {
    const Tiles& tiles = GetTiles();
    for (int64_t i = 0; i < std::ssize(panels_); ++i) {
      const int64_t count = std::min(tiles.panel_columns, to_.channels - i * tiles.panel_columns);
      const int64_t tap_size = pixel_words_ * tiles.Stride(count);
      for (const auto& [taps, places] : places_) {
        const auto& [rows, columns] = taps;
        tiles.sweep({.bf16 = out.bf16,
                     .rows = std::ssize(places.to) / kGroupImages * images,
                     .columns = count,
                     .left = in,
                     .left_offsets = places.from.data(),
                     .runs = rows.size(),
                     .run_stride = 4 * from_.width * pixel_words_,
                     .words = columns.size() * pixel_words_,
                     .panel = &panels_[i][(rows.first * tap_columns_ + columns.first) * tap_size],
                     .panel_stride = tiles.Stride(count),
                     .panel_gap = (tap_columns_ - columns.size()) * tap_size,
                     .out = out + i * tiles.panel_columns,
                     .out_offsets = places.to.data()});
      }
    }
  }

  Images from_;
  Images to_;
  int64_t tap_rows_;
  int64_t tap_columns_;
  int64_t pixel_words_;
  std::vector<Words> panels_;
  // By the rows and the columns of the taps that meet the image.
  std::map<std::pair<Interval, Interval>, Places> places_;
  Words padded_;
};

Matrix Tap(const ConvolutionShape& s, Elements weights, int64_t y, int64_t x) {
  return {weights + (y * s.size + x) * s.inputs * s.outputs, s.outputs};
}

void Forward(const ConvolutionShape& s, Elements in, Elements weights, Elements out) {
  const int64_t border = s.size / 2;
  std::vector<Matrix> taps(s.size * s.size);
  for (int64_t i = 0; i < std::ssize(taps); ++i) taps[i] = Tap(s, weights, i / s.size, i % s.size);
  Filter filter(taps, s.size, In(s), Out(s));
  for (int64_t y = 0, pixel = 0; y < s.height; y += s.stride) {
    for (int64_t x = 0; x < s.width; x += s.stride)
      filter.AddPlace(y - border, x - border, pixel++);
  }
  filter.Apply(s.batch, in, out);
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
  if (border + 1 < s.stride) {  // Some pixels meet no tap.
    std::memset(in_gradient.data, 0, s.batch * In(s).size() * in_gradient.element_size());
  }
  for (int64_t remainders = 0; remainders < s.stride * s.stride; ++remainders) {
    const std::vector<int64_t> rows = taps_of(remainders / s.stride);
    const std::vector<int64_t> columns = taps_of(remainders % s.stride);
    std::vector<Matrix> taps;
    for (const int64_t y : rows) {
      for (const int64_t x : columns) taps.push_back(Tap(s, weights, y, x).Transposed());
    }
    if (taps.empty()) continue;
    Filter filter(taps, std::ssize(rows), Out(s), In(s));
    for (int64_t y = remainders / s.stride; y < s.height; y += s.stride) {
      for (int64_t x = remainders % s.stride; x < s.width; x += s.stride) {
        filter.AddPlace((y + border - rows.front()) / s.stride,
                        (x + border - columns.front()) / s.stride, y * s.width + x);
      }
    }
    filter.Apply(s.batch, out_gradient, in_gradient);
  }
}

// The depth runs over pixels. In bf16 a word holds the same pixel of two images, so that a tap's
// shift never splits one.
void WeightGradient(const ConvolutionShape& s, Elements in, Elements out_gradient, float* sums) {
  const Tiles& tiles = GetTiles();
  const int64_t border = s.size / 2;
  const Images out = Out(s);
  // The input, with a border of zeros.
  const int64_t row_words = (s.width + 2 * border) * s.inputs;
  Words canvas((s.height + 2 * border) * row_words + tiles.lanes);
  Words gradients(out.size() + tiles.lanes);
  std::vector<int64_t> canvas_offsets;
  std::vector<int64_t> out_offsets;
  for (int64_t weight = 0; weight < s.size * s.size * s.inputs; ++weight) {
    const int64_t per_row = s.size * s.inputs;
    canvas_offsets.push_back(4 * (weight / per_row * row_words + weight % per_row));
    out_offsets.push_back(weight * s.outputs);
  }
  // A tap that has a sweep to itself skips the border.
  const int64_t taps = s.inputs >= kWideInputs ? 1 : s.size * s.size;
  const auto meeting = [&](int64_t tap, int64_t count, int64_t length) {
    return taps == 1 ? Inside(tap - border, s.stride, count, length) : Interval{0, count};
  };
  const auto add_band = [&](int64_t tap, Interval band) {
    const Interval all_rows = meeting(tap / s.size, out.height, s.height);
    const Interval rows = {std::max(all_rows.first, band.first), std::min(all_rows.end, band.end)};
    const Interval columns = meeting(tap % s.size, out.width, s.width);
    if (rows.size() <= 0 || columns.size() == 0) return;
    const int64_t corner = s.stride * (rows.first * row_words + columns.first * s.inputs);
    for (int64_t column = 0; column < s.outputs; column += tiles.panel_columns) {
      tiles.sweep(
          {.bf16 = in.bf16,
           .rows = taps * s.inputs,
           .columns = std::min(tiles.panel_columns, s.outputs - column),
           .left = reinterpret_cast<const char*>(&canvas[corner]),
           .left_offsets = &canvas_offsets[tap * s.inputs],
           .runs = rows.size(),
           .run_stride = 4 * s.stride * row_words,
           .words = columns.size(),
           .word_stride = 4 * s.stride * s.inputs,
           .panel = &gradients[(rows.first * out.width + columns.first) * s.outputs + column],
           .panel_stride = s.outputs,
           .panel_gap = (out.width - columns.size()) * s.outputs,
           .out = Elements(sums + column),
           .out_offsets = &out_offsets[tap * s.inputs],
           .addend = sums + column});
    }
  };
  const int64_t band = std::max<int64_t>(1, kBandPixels / out.width);
  const int64_t together = 4 / in.element_size();
  for (int64_t image = 0; image < s.batch; image += together) {
    const int64_t images = std::min(together, s.batch - image);
    for (int64_t y = 0; y < s.height; ++y) {
      tiles.pack({in + image * In(s).size() + y * s.width * s.inputs, In(s).size()}, images,
                 s.width * s.inputs, &canvas[(y + border) * row_words + border * s.inputs], 0);
    }
    tiles.pack({out_gradient + image * out.size(), out.size()}, images, out.size(),
               gradients.data(), 0);
    for (int64_t y = 0; y < out.height; y += band) {
      for (int64_t tap = 0; tap < s.size * s.size; tap += taps) add_band(tap, {y, y + band});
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
