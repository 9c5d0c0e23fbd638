#ifndef LINEAL_WORKER_TRAINER_CPU_ATTENTION_H_
#define LINEAL_WORKER_TRAINER_CPU_ATTENTION_H_

// Causal attention, a block of queries at a time, so that the scores never leave the cache. The
// backward pass computes them again.

#include <cstdint>

#include "worker/trainer/cpu/elements.h"

namespace lineal::trainer::cpu {

// The input is [batch, length, 3, heads, head_width], and the output lacks the 3.
struct AttentionShape {
  int64_t batch;
  int64_t length;
  int64_t heads;
  int64_t head_width;
};

void Attend(const AttentionShape& shape, Elements in, Elements out);
void AttendBackward(const AttentionShape& shape, Elements in, Elements out_gradient,
                    Elements in_gradient);

}  // namespace lineal::trainer::cpu

#endif  // LINEAL_WORKER_TRAINER_CPU_ATTENTION_H_
