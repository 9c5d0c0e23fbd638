#ifndef LINEAL_WORKER_TRAINER_JOB_H_
#define LINEAL_WORKER_TRAINER_JOB_H_

// What a worker asks of the trainer, as plain types. proto/lineal/v1/trainer.proto and
// proto/lineal/trial/v1/trial.proto document the fields.

#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "worker/trainer/params.h"

namespace lineal::trainer {

// The job cannot work as written, so another attempt is of no use.
class InvalidJob : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// How any model is trained.
struct Options {
  // "auto", "fp32", "bf16" or "fp16".
  std::string precision = "auto";
  // Unless the space has `batch_size`.
  int64_t batch_size = 64;
  // The most examples in one pass, whose gradients add up to a step's. 0 is no limit.
  int64_t micro_batch_size = 0;
  // 0 takes a multiple of the examples in a training pass.
  int64_t eval_batch_size = 0;
  bool activation_checkpointing = false;
  // The first one, in fp16.
  double loss_scale = 65536;
  // A safetensors file to start from.
  std::string init_weights;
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

// The `trainer` key of a job. A size is 0 or empty where the space has it, or the model has none.
struct BuiltInSettings {
  std::string model;
  DataSettings data;
  Options options;
  std::vector<int64_t> hidden;
  std::vector<int64_t> channels;
  int64_t width = 0;
  int64_t depth = 0;
  int64_t heads = 0;
  int64_t context = 0;
};

struct Job {
  BuiltInSettings built_in;
  // Of the first segment.
  Params params;
  int threads = 1;
  bool cuda = false;
  bool in_epochs = false;
  int64_t diagnostics_interval = 0;
};

struct Segment {
  int64_t id;
  int64_t parent;
  int64_t start_step;
  int64_t end_step;
  int64_t total_steps;
  int64_t seed;
  Params params;
  bool continues;
  std::filesystem::path checkpoint;
  std::filesystem::path output;
  std::filesystem::path averaged_output;
};

// Its segments cover the same steps.
struct Assignment {
  std::vector<Segment> segments;
  // 0 is no limit.
  int64_t max_micro_batch_size = 0;
  int64_t max_eval_batch_size = 0;
};

// Final values by the metric's name.
using Scores = std::map<std::string, double>;

struct Histogram {
  std::vector<double> edges;
  std::vector<double> counts;
};

// The points of one metric. Without `steps`, they lie on consecutive steps from `first_step`.
struct Series {
  int64_t first_step = 0;
  std::vector<int64_t> steps;
  std::vector<double> values;
  std::vector<Histogram> histograms;
};

using Metrics = std::map<std::string, Series>;

struct Execution {
  std::string precision;
  int64_t micro_batch_size;
  int64_t eval_batch_size;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_JOB_H_
