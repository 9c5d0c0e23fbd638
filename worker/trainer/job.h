#ifndef LINEAL_WORKER_TRAINER_JOB_H_
#define LINEAL_WORKER_TRAINER_JOB_H_

// What a worker asks of the trainer, as plain types. proto/lineal/v1/trainer.proto and
// proto/lineal/trial/v1/trial.proto document the fields.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace lineal::trainer {

// The job cannot work as written, so another attempt is of no use.
class InvalidJob : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct DataSettings {
  std::string data;
  std::string labels;
  std::string target;
  std::string validation_data;
  std::string validation_labels;
  double validation_fraction = 0;
  bool regression = false;
};

// With the job's fixed settings, and then defaults, for what the space does not hold.
struct Hyperparameters {
  double learning_rate;
  double weight_decay;
  double warmup_steps;
  double beta1;
  double beta2;
  double dropout;
  double label_smoothing;
  int64_t batch_size;
  std::vector<int64_t> hidden;
};

struct Job {
  DataSettings data;
  std::string precision;
  int threads = 1;
  bool cuda = false;
  // Of the first segment. It is the same in all of them where the length is in epochs.
  int64_t batch_size = 0;
  bool in_epochs = false;
};

struct Segment {
  int64_t id;
  int64_t start_step;
  int64_t end_step;
  int64_t total_steps;
  int64_t seed;
  Hyperparameters params;
  bool continues;
  std::filesystem::path checkpoint;
  std::filesystem::path output;
  std::filesystem::path averaged_output;
  // 0 is no limit.
  int64_t max_eval_batch_size;

  // A linear warmup, times a linear decay over the whole run.
  double Rate(int64_t step) const {
    return params.learning_rate * std::min(1.0, step / std::max(1.0, params.warmup_steps)) *
           (total_steps - step + 1) / total_steps;
  }
};

// Final values by the metric's name.
using Scores = std::map<std::string, double>;
// Values on consecutive steps by the metric's name.
using Series = std::map<std::string, std::vector<double>>;

struct Execution {
  std::string precision;
  int64_t micro_batch_size;
  int64_t eval_batch_size;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_JOB_H_
