#include "worker/trainer/data/split.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace lineal::trainer {
namespace {

std::vector<int64_t> Count(int64_t size) {
  std::vector<int64_t> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

void ChooseRows(const DataSettings& settings, int64_t training_rows, int64_t validation_rows,
                Split& training, Split& validation) {
  if (!settings.validation_data.empty()) {
    training.rows = Count(training_rows);
    validation.rows = Count(validation_rows);
    return;
  }
  if (training_rows < 2) {
    throw InvalidJob(settings.data + ": one example cannot both train and validate");
  }
  const auto held = std::clamp<int64_t>(std::llround(training_rows * settings.validation_fraction),
                                        1, training_rows - 1);
  std::vector<int64_t> ranks = Count(training_rows);
  std::shuffle(ranks.begin(), ranks.end(), std::mt19937_64(training_rows));
  for (int64_t row = 0; row < training_rows; ++row) {
    (ranks[row] < held ? validation : training).rows.push_back(row);
  }
}

}  // namespace lineal::trainer
