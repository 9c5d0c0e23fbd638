#ifndef LINEAL_WORKER_TRAINER_CPU_KERNELS_H_
#define LINEAL_WORKER_TRAINER_CPU_KERNELS_H_

// The element-wise work of a step, fused so that each kernel passes over its memory once or twice.
// Arrays are contiguous and row-major. Gradients of weights are added to, never overwritten.

#include <cstdint>
#include <span>

#include "worker/trainer/cpu/elements.h"
#include "worker/trainer/cpu/product.h"

namespace lineal::trainer::cpu {

inline constexpr float kNormEpsilon = 1e-5;
inline constexpr float kNormMomentum = 0.1;

// A layer norm over each row, or a batch norm over each column.
struct Norm {
  int64_t rows;
  int64_t columns;
  Elements in;
  Elements out;
  const float* weight;
  const float* bias;
  // Of each row or column. The forward pass writes them.
  float* mean;
  float* inverse_deviation;
};

struct NormGradients {
  Elements out;
  Elements in;
  float* weight;
  float* bias;
};

struct AdamUpdate {
  int64_t size;
  float* weights;
  // Left zero.
  float* gradients;
  float* first_moments;
  float* second_moments;
  // If not null, these get the new weights in bf16, and move towards them by `average_share`.
  Elements rounded;
  float* average;
  float average_share;
  float gradient_factor;
  double rate;
  double weight_decay;
  double beta1;
  double beta2;
  double epsilon;
  // Counted from 1.
  int64_t number;
};

struct Classified {
  double loss;
  int64_t correct;
};

struct Range {
  float low;
  float high;
};

struct Kernels {
  void (*scale)(Elements in, float factor, Elements out, int64_t size);
  void (*scale_bytes)(const uint8_t* in, float factor, Elements out, int64_t size);
  void (*add)(const float* in, float* sums, int64_t size);
  // Applies the product's bias, addend and ReLU to `sums`.
  void (*finish_product)(const float* sums, const Product& product);
  // In place. `slopes` may be null.
  void (*gelu)(Elements values, Elements slopes, int64_t size);
  // out = in x gate, or with `relu` in x (gate > 0), or without a gate just in. Adds the sums of
  // its columns to `bias_gradient`. `out` may be null.
  void (*gate_gradient)(Elements in, Elements gate, bool relu, Elements out, float* bias_gradient,
                        int64_t rows, int64_t columns);
  // The mask follows from the seed, so the same call gives the gradient.
  void (*dropout)(Elements in, float probability, uint32_t seed, Elements out, int64_t size);

  void (*layer_norm)(const Norm& norm);
  void (*layer_norm_backward)(const Norm& norm, const NormGradients& gradients);
  // Writes the mean and the biased variance of each column.
  void (*column_moments)(const Norm& norm, float* variance);
  // Reads the statistics. It adds `residual`, unless that is null, before the ReLU.
  void (*batch_norm)(const Norm& norm, Elements residual, bool relu);
  // `gated` gets the gradient before the ReLU, which is the residual's.
  void (*batch_norm_backward)(const Norm& norm, const NormGradients& gradients, bool relu,
                              Elements gated);

  // Row r sees the first `visible + r` columns. Overwrites `scores`.
  void (*causal_softmax)(float* scores, float factor, int64_t visible, Elements out, int64_t rows,
                         int64_t columns);
  void (*softmax_backward)(Elements probabilities, const float* gradient, float factor,
                           Elements out, int64_t rows, int64_t columns);
  // Returns sums over the rows, and writes the gradient of the summed loss.
  Classified (*cross_entropy)(const float* logits, const int64_t* targets, float smoothing,
                              float* gradient, int64_t rows, int64_t columns);

  double (*sum_of_squares)(const float* values, int64_t size);
  // Both take finite values. There may be up to 64 bins.
  void (*widen_range)(const float* values, int64_t size, Range& range);
  void (*count_bins)(const float* values, int64_t size, float low, float inverse_width,
                     std::span<int64_t> counts);
  void (*adamw)(const AdamUpdate& update);
};

// For this processor's widest vectors.
const Kernels& GetKernels();

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_KERNELS_H_
