#include "worker/trainer/cpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/trainer/cpu/kernels.cc"
#include <hwy/foreach_target.h>

#include "worker/trainer/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lineal::trainer::cpu::HWY_NAMESPACE {
namespace {

// Calls `visit(first_row, end_row, column, count)` on strips that are a vector wide. The strips of
// a band stay in the cache, and a sum over a strip stays in a register.
template <typename Visit>
HWY_INLINE void ForStrips(int64_t rows, int64_t columns, Visit visit) {
  const int64_t band = std::max<int64_t>(1, 1024 / columns);
  for (int64_t row = 0; row < rows; row += band) {
    const int64_t end = std::min(rows, row + band);
    ForVectors(columns, [=](int64_t at, int64_t count) { visit(row, end, at, count); });
  }
}

HWY_INLINE void AddTo(Vector values, float* sums, int64_t at, int64_t count) {
  Write(Read(sums, at, count) + values, sums, at, count);
}

HWY_INLINE Vector FirstLanes(Vector values, int64_t count, float others = 0) {
  if (count >= kLanes) return values;
  return hn::IfThenElse(hn::FirstN(Floats(), count), values, All(others));
}

// For x <= 0, to 2e-7 of the result. It takes half the instructions of a general one.
HWY_INLINE Vector Exp(Vector x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves a biased exponent in the low bits.
  const Vector power =
      hn::IfThenElse(x < All(-88), All(-88), x) * All(std::numbers::log2e_v<float>);
  const Vector rounded = power + All(kRounder);
  const Vector rest = power - (rounded - All(kRounder));
  Vector sum = All(1.5403530e-4F);
  for (const float term :
       {1.3400432e-3F, 9.6181291e-3F, 5.5503271e-2F, 0.24022651F, 0.69314720F, 1.0F}) {
    sum = hn::MulAdd(sum, rest, All(term));
  }
  return sum * hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Words(), rounded)));
}

void Scale(Elements in, float factor, Elements out, int64_t size) {
  ForVectors(size,
             [=](int64_t at, int64_t n) { Write(Read(in, at, n) * All(factor), out, at, n); });
}

void ScaleBytes(const uint8_t* in, float factor, Elements out, int64_t size) {
  ForVectors(size, [=](int64_t at, int64_t n) {
    const auto bytes = LoadSome(hn::Rebind<uint8_t, Floats>(), in + at, n);
    const auto whole = hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes);
    Write(hn::ConvertTo(Floats(), whole) * All(factor), out, at, n);
  });
}

void Add(const float* in, float* sums, int64_t size) {
  ForVectors(size, [=](int64_t at, int64_t n) { AddTo(Read(in, at, n), sums, at, n); });
}

void FinishProduct(const float* sums, const Product& product) {
  for (int64_t first = 0; first < product.rows * product.columns; first += product.columns) {
    ForVectors(product.columns, [=](int64_t at, int64_t n) {
      Vector sum = Read(sums, first + at, n);
      if (product.bias != nullptr) sum += Read(product.bias, at, n);
      if (product.addend != nullptr) sum += Read(product.addend, first + at, n);
      Write(product.relu ? Relu(sum) : sum, product.out.first, first + at, n);
    });
  }
}

// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, good to 1e-7.
void Gelu(Elements values, Elements slopes, int64_t size) {
  ForVectors(size, [=](int64_t at, int64_t n) {
    const Vector x = Read(values, at, n);
    const Vector density = Exp(x * x * All(-0.5F)) * All(0.39894228F);
    const Vector t = All(1) / hn::MulAdd(hn::Abs(x), All(0.2316419F), All(1));
    Vector sum = All(1.330274429F);
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
      sum = hn::MulAdd(sum, t, All(term));
    }
    const Vector tail = sum * t * density;
    const Vector below = hn::IfThenElse(x < All(0), tail, All(1) - tail);
    Write(x * below, values, at, n);
    if (slopes) Write(hn::MulAdd(x, density, below), slopes, at, n);
  });
}

void GateGradient(Elements in, Elements gate, bool relu, Elements out, float* bias_gradient,
                  int64_t rows, int64_t columns) {
  ForStrips(rows, columns, [=](int64_t row, int64_t end, int64_t at, int64_t n) {
    Vector sum = All(0);
    for (int64_t i = row * columns + at; row < end; ++row, i += columns) {
      Vector value = Read(in, i, n);
      if (gate) {
        const Vector opening = Read(gate, i, n);
        value = relu ? hn::IfThenZeroElse(opening <= All(0), value) : value * opening;
      }
      if (out) Write(value, out, i, n);
      sum += value;
    }
    AddTo(sum, bias_gradient, at, n);
  });
}

// Hashes each element's index with the finalizer of MurmurHash3, keyed twice by the seed.
void Dropout(Elements in, float probability, uint32_t seed, Elements out, int64_t size) {
  const auto threshold = static_cast<uint32_t>(std::min(0x1p32 * probability, 0x1p32 - 1));
  const float factor = 1 / (1 - probability);
  ForVectors(size, [=](int64_t at, int64_t n) {
    auto bits = hn::Iota(Words(), static_cast<uint32_t>(at) + seed);
    bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(Words(), 0x85EBCA6BU);
    bits =
        (bits ^ hn::ShiftRight<13>(bits) ^ hn::Set(Words(), seed)) * hn::Set(Words(), 0xC2B2AE35U);
    const auto dropped = (bits ^ hn::ShiftRight<16>(bits)) < hn::Set(Words(), threshold);
    const Vector kept = hn::IfThenZeroElse(hn::RebindMask(Floats(), dropped), All(factor));
    Write(Read(in, at, n) * kept, out, at, n);
  });
}

void LayerNorm(const Norm& arguments) {
  const Norm norm = arguments;  // A copy cannot alias the arrays.
  const float share = 1.0F / norm.columns;
  for (int64_t row = 0; row < norm.rows; ++row) {
    const int64_t first = row * norm.columns;
    Vector sum = All(0);
    ForVectors(norm.columns, [&](int64_t at, int64_t n) { sum += Read(norm.in, first + at, n); });
    const Vector mean = All(norm.mean[row] = Sum(sum) * share);
    sum = All(0);
    ForVectors(norm.columns, [&](int64_t at, int64_t n) {
      const Vector centred = FirstLanes(Read(norm.in, first + at, n) - mean, n);
      sum = hn::MulAdd(centred, centred, sum);
    });
    norm.inverse_deviation[row] = 1 / std::sqrt(Sum(sum) * share + kNormEpsilon);
  }
  for (int64_t row = 0; row < norm.rows; ++row) {
    const int64_t first = row * norm.columns;
    const Vector mean = All(norm.mean[row]);
    const Vector inverse = All(norm.inverse_deviation[row]);
    ForVectors(norm.columns, [&](int64_t at, int64_t n) {
      const Vector unit = (Read(norm.in, first + at, n) - mean) * inverse;
      Write(hn::MulAdd(unit, Read(norm.weight, at, n), Read(norm.bias, at, n)), norm.out,
            first + at, n);
    });
  }
}

void LayerNormBackward(const Norm& arguments, const NormGradients& gradient_arguments) {
  const Norm norm = arguments;
  const NormGradients gradients = gradient_arguments;
  const float share = 1.0F / norm.columns;
  for (int64_t row = 0; row < norm.rows; ++row) {
    const int64_t first = row * norm.columns;
    const Vector mean = All(norm.mean[row]);
    const Vector inverse = All(norm.inverse_deviation[row]);
    Vector sum = All(0);
    Vector along = All(0);
    ForVectors(norm.columns, [&](int64_t at, int64_t n) {
      const Vector unit = (Read(norm.in, first + at, n) - mean) * inverse;
      const Vector gradient = Read(gradients.out, first + at, n);
      AddTo(gradient * unit, gradients.weight, at, n);
      AddTo(gradient, gradients.bias, at, n);
      const Vector weighted = gradient * Read(norm.weight, at, n);
      sum += weighted;
      along = hn::MulAdd(weighted, unit, along);
    });
    sum = All(Sum(sum) * share);
    along = All(Sum(along) * share);
    ForVectors(norm.columns, [&](int64_t at, int64_t n) {
      const Vector unit = (Read(norm.in, first + at, n) - mean) * inverse;
      const Vector weighted = Read(gradients.out, first + at, n) * Read(norm.weight, at, n);
      Write(hn::NegMulAdd(unit, along, weighted - sum) * inverse, gradients.in, first + at, n);
    });
  }
}

void ColumnMoments(const Norm& norm, float* variance) {
  const Elements in = norm.in;
  const int64_t columns = norm.columns;
  float* const mean = norm.mean;
  std::fill_n(mean, columns, 0);
  std::fill_n(variance, columns, 0);
  // Differences from a typical row keep the squares from cancelling.
  const int64_t typical = norm.rows / 3 * columns;
  ForStrips(norm.rows, columns, [=](int64_t row, int64_t end, int64_t at, int64_t n) {
    const Vector origin = Read(in, typical + at, n);
    Vector sum = All(0);
    Vector squares = All(0);
    for (; row < end; ++row) {
      const Vector value = Read(in, row * columns + at, n) - origin;
      sum += value;
      squares += value * value;
    }
    AddTo(sum, mean, at, n);
    AddTo(squares, variance, at, n);
  });
  const Vector share = All(1.0F / norm.rows);
  ForVectors(columns, [=](int64_t at, int64_t n) {
    const Vector offset = Read(mean, at, n) * share;
    Write(Relu(Read(variance, at, n) * share - offset * offset), variance, at, n);
    Write(offset + Read(in, typical + at, n), mean, at, n);
  });
}

void BatchNorm(const Norm& arguments, Elements residual, bool relu) {
  const Norm norm = arguments;
  ForStrips(norm.rows, norm.columns, [=](int64_t row, int64_t end, int64_t at, int64_t n) {
    const Vector factor = Read(norm.weight, at, n) * Read(norm.inverse_deviation, at, n);
    const Vector shift = hn::NegMulAdd(Read(norm.mean, at, n), factor, Read(norm.bias, at, n));
    for (int64_t i = row * norm.columns + at; row < end; ++row, i += norm.columns) {
      Vector value = hn::MulAdd(Read(norm.in, i, n), factor, shift);
      if (residual) value += Read(residual, i, n);
      Write(relu ? Relu(value) : value, norm.out, i, n);
    }
  });
}

void BatchNormBackward(const Norm& arguments, const NormGradients& gradient_arguments, bool relu,
                       Elements gated) {
  const Norm norm = arguments;
  const NormGradients gradients = gradient_arguments;
  std::vector<float> scratch(2 * norm.columns);
  float* const sums = scratch.data();
  float* const alongs = sums + norm.columns;
  ForStrips(norm.rows, norm.columns, [=](int64_t row, int64_t end, int64_t at, int64_t n) {
    const Vector mean = Read(norm.mean, at, n);
    Vector sum = All(0);
    Vector along = All(0);
    for (int64_t i = row * norm.columns + at; row < end; ++row, i += norm.columns) {
      Vector gradient = Read(gradients.out, i, n);
      if (relu) gradient = hn::IfThenZeroElse(Read(norm.out, i, n) <= All(0), gradient);
      Write(gradient, gated, i, n);
      sum += gradient;
      along += gradient * (Read(norm.in, i, n) - mean);
    }
    AddTo(sum, sums, at, n);
    AddTo(along * Read(norm.inverse_deviation, at, n), alongs, at, n);
  });
  Add(sums, gradients.bias, norm.columns);
  Add(alongs, gradients.weight, norm.columns);
  const Vector share = All(1.0F / norm.rows);
  ForStrips(norm.rows, norm.columns, [=](int64_t row, int64_t end, int64_t at, int64_t n) {
    const Vector mean = Read(norm.mean, at, n);
    const Vector inverse = Read(norm.inverse_deviation, at, n);
    const Vector factor = Read(norm.weight, at, n) * inverse;
    const Vector sum = Read(sums, at, n) * share;
    const Vector along = Read(alongs, at, n) * share * inverse;
    for (int64_t i = row * norm.columns + at; row < end; ++row, i += norm.columns) {
      const Vector rest = hn::NegMulAdd(Read(norm.in, i, n) - mean, along, Read(gated, i, n) - sum);
      Write(rest * factor, gradients.in, i, n);
    }
  });
}

HWY_INLINE float Highest(const float* values, int64_t size) {
  Vector highest = All(-INFINITY);
  ForVectors(size, [&](int64_t at, int64_t n) {
    highest = hn::Max(highest, FirstLanes(Read(values, at, n), n, -INFINITY));
  });
  return hn::ReduceMax(Floats(), highest);
}

// Writes exp((in - highest) x factor), and returns the sum.
HWY_INLINE float Exponentiate(const float* in, float highest, float factor, float* out,
                              int64_t size) {
  Vector sum = All(0);
  ForVectors(size, [&](int64_t at, int64_t n) {
    const Vector value = FirstLanes(Exp((Read(in, at, n) - All(highest)) * All(factor)), n);
    Write(value, out, at, n);
    sum += value;
  });
  return Sum(sum);
}

// Each phase covers a band of rows, since the phases of one row would wait for each other.
constexpr int64_t kBandRows = 16;

void CausalSoftmax(float* scores, float factor, int64_t visible, Elements out, int64_t rows,
                   int64_t columns) {
  for (int64_t band = 0; band < rows; band += kBandRows) {
    const int64_t end = std::min(rows, band + kBandRows);
    float figures[kBandRows];
    for (int64_t row = band; row < end; ++row) {
      figures[row - band] = Highest(scores + row * columns, visible + row);
    }
    for (int64_t row = band; row < end; ++row) {
      float* const values = scores + row * columns;
      figures[row - band] =
          1 / Exponentiate(values, figures[row - band], factor, values, visible + row);
    }
    for (int64_t row = band; row < end; ++row) {
      const Vector share = All(figures[row - band]);
      ForVectors(columns, [=](int64_t at, int64_t n) {
        const int64_t seen = std::clamp<int64_t>(visible + row - at, 0, n);
        Write(Read(scores, row * columns + at, seen) * share, out, row * columns + at, n);
      });
    }
  }
}

void SoftmaxBackward(Elements probabilities, const float* gradient, float factor, Elements out,
                     int64_t rows, int64_t columns) {
  for (int64_t first = 0; first < rows * columns; first += columns) {
    Vector sum = All(0);
    ForVectors(columns, [&](int64_t at, int64_t n) {
      sum = hn::MulAdd(Read(probabilities, first + at, n), Read(gradient, first + at, n), sum);
    });
    sum = All(Sum(sum));
    ForVectors(columns, [=](int64_t at, int64_t n) {
      const Vector excess = (Read(gradient, first + at, n) - sum) * All(factor);
      Write(Read(probabilities, first + at, n) * excess, out, first + at, n);
    });
  }
}

Classified CrossEntropy(const float* logits, const int64_t* targets, float smoothing,
                        float* gradient, int64_t rows, int64_t columns) {
  Classified result = {};
  const float least = smoothing / columns;
  for (int64_t band = 0; band < rows; band += kBandRows) {
    const int64_t end = std::min(rows, band + kBandRows);
    float highest[kBandRows];
    float sums[kBandRows];
    for (int64_t row = band; row < end; ++row) {
      highest[row - band] = Highest(logits + row * columns, columns);
    }
    for (int64_t row = band; row < end; ++row) {
      sums[row - band] = Exponentiate(logits + row * columns, highest[row - band], 1,
                                      gradient + row * columns, columns);
    }
    for (int64_t row = band; row < end; ++row) {
      const float* const in = logits + row * columns;
      const Vector share = All(1 / sums[row - band]);
      const float top = highest[row - band];
      const int64_t target = targets[row];
      Vector total = All(0);
      ForVectors(columns, [&](int64_t at, int64_t n) {
        const auto is_target = hn::Iota(Floats(), 0) == All(static_cast<float>(target - at));
        const Vector wanted = hn::IfThenElse(is_target, All(1 - smoothing + least), All(least));
        const int64_t i = row * columns + at;
        Write(hn::MulSub(Read(gradient, i, n), share, wanted), gradient, i, n);
        total += FirstLanes(All(top) - Read(in, at, n), n);
      });
      result.loss += std::log(sums[row - band]) + (1 - smoothing) * (top - in[target]);
      if (smoothing > 0) result.loss += least * Sum(total);
      // Of equal logits, the first is the prediction.
      result.correct += in[target] == top && std::find(in, in + target, top) == in + target;
    }
  }
  return result;
}

double SumOfSquares(const float* values, int64_t size) {
  constexpr int64_t kChunk = 1024;
  double total = 0;
  for (int64_t first = 0; first < size; first += kChunk) {
    Vector sum = All(0);
    ForVectors(std::min(kChunk, size - first), [&](int64_t at, int64_t n) {
      const Vector value = Read(values, first + at, n);
      sum = hn::MulAdd(value, value, sum);
    });
    total += Sum(sum);
  }
  return total;
}

void WidenRange(const float* values, int64_t size, Range& range) {
  Vector low = All(range.low);
  ForVectors(size, [&](int64_t at, int64_t n) {
    low = hn::Min(low, FirstLanes(Read(values, at, n), n, INFINITY));
  });
  range = {hn::ReduceMin(Floats(), low), std::max(range.high, Highest(values, size))};
}

// Most values fall in a few bins, so each lane counts by itself.
void CountBins(const float* values, int64_t size, float low, float inverse_width,
               std::span<int64_t> counts) {
  const hn::RebindToSigned<Floats> integers;
  const Vector last = All(static_cast<float>(counts.size() - 1));
  int64_t by_lane[64][kLanes] = {};
  ForVectors(size, [&](int64_t at, int64_t n) {
    const Vector place = (Read(values, at, n) - All(low)) * All(inverse_width);
    int32_t bins[kLanes];
    hn::StoreU(hn::ConvertTo(integers, hn::Clamp(place, All(0), last)), integers, bins);
    for (int64_t lane = 0; lane < n; ++lane) ++by_lane[bins[lane]][lane];
  });
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    for (const int64_t count : by_lane[bin]) counts[bin] += count;
  }
}

void AdamW(const AdamUpdate& arguments) {
  const AdamUpdate u = arguments;
  const auto all = [](double value) { return All(static_cast<float>(value)); };
  const double correction = std::sqrt(1 - std::pow(u.beta2, u.number));
  const Vector step = all(u.rate * correction / (1 - std::pow(u.beta1, u.number)));
  const Vector epsilon = all(u.epsilon * correction);
  const Vector kept = all(1 - u.rate * u.weight_decay);
  const Vector share1 = all(1 - u.beta1);
  const Vector share2 = all(1 - u.beta2);
  ForVectors(u.size, [=](int64_t at, int64_t n) {
    const auto approach = [=](float* values, Vector goal, Vector share) {
      const Vector old = Read(values, at, n);
      const Vector value = hn::MulAdd(goal - old, share, old);
      Write(value, values, at, n);
      return value;
    };
    const Vector gradient = Read(u.gradients, at, n) * All(u.gradient_factor);
    Write(All(0), u.gradients, at, n);
    const Vector first = approach(u.first_moments, gradient, share1);
    const Vector second = approach(u.second_moments, gradient * gradient, share2);
    const Vector weight =
        hn::NegMulAdd(step, first / (hn::Sqrt(second) + epsilon), Read(u.weights, at, n) * kept);
    Write(weight, u.weights, at, n);
    if (u.rounded) Write(weight, u.rounded, at, n);
    if (u.average != nullptr) approach(u.average, weight, All(u.average_share));
  });
}

Kernels Table() {
  return {.scale = Scale,
          .scale_bytes = ScaleBytes,
          .add = Add,
          .finish_product = FinishProduct,
          .gelu = Gelu,
          .gate_gradient = GateGradient,
          .dropout = Dropout,
          .layer_norm = LayerNorm,
          .layer_norm_backward = LayerNormBackward,
          .column_moments = ColumnMoments,
          .batch_norm = BatchNorm,
          .batch_norm_backward = BatchNormBackward,
          .causal_softmax = CausalSoftmax,
          .softmax_backward = SoftmaxBackward,
          .cross_entropy = CrossEntropy,
          .sum_of_squares = SumOfSquares,
          .widen_range = WidenRange,
          .count_bins = CountBins,
          .adamw = AdamW};
}

}  // namespace
}  // namespace lineal::trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lineal::trainer::cpu {

HWY_EXPORT(Table);

const Kernels& GetKernels() {
  static const Kernels kKernels = HWY_DYNAMIC_DISPATCH(Table)();
  return kKernels;
}

}  // namespace lineal::trainer::cpu
#endif
