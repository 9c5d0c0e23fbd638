#ifndef LINEAL_WORKER_TRAINER_MODELS_H_
#define LINEAL_WORKER_TRAINER_MODELS_H_

// The built-in models. examples/pytorch_models.py has each of them in PyTorch.

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/trainer/task.h"

namespace lineal::trainer {

// A batch is the inputs, and then int64 classes or fp32 values.

// `sizes` runs from the inputs to the outputs.
std::shared_ptr<Model> MakeMlp(const std::vector<int64_t>& sizes, int64_t members);

struct ConvNetShape {
  int64_t inputs;
  // Of each stage. Each after the first halves the height and the width.
  std::vector<int64_t> channels;
  // Blocks in each stage.
  int64_t depth;
  int64_t outputs;
};
std::shared_ptr<Model> MakeConvNet(const ConvNetShape& shape);

struct GptShape {
  int64_t vocabulary;
  int64_t context;
  int64_t width;
  int64_t depth;
  int64_t heads;
};
std::shared_ptr<Model> MakeGpt(const GptShape& shape);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_MODELS_H_
