#ifndef LINEAL_WORKER_TRAINER_DATA_SPLIT_H_
#define LINEAL_WORKER_TRAINER_DATA_SPLIT_H_

#include <cstdint>
#include <vector>

#include "worker/trainer/data/table.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

// The examples to train on, or to score on.
struct Split {
  Array inputs;
  // Each example's place in `inputs`.
  std::vector<int64_t> rows;
  // Each example's class index, or its standardized value.
  std::vector<float> targets;
};

// Fills in `rows`. Without a validation file it holds out a share of the training file's rows: the
// same ones in every study.
void ChooseRows(const DataSettings& settings, int64_t training_rows, int64_t validation_rows,
                Split& training, Split& validation);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_SPLIT_H_
