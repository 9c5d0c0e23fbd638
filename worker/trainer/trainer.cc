#include "worker/trainer/trainer.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/cpu/Utils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/InferenceMode.h>

#include <chrono>
#include <cmath>
#include <new>
#include <optional>

#include "worker/trainer/checkpoint_files.h"
#include "worker/trainer/dataset.h"
#include "worker/trainer/lineage.h"

namespace lineal::trainer {
namespace {

using Clock = std::chrono::steady_clock;

// Reading losses waits for the device, so they gather there this long.
constexpr auto kLogPeriod = std::chrono::milliseconds(500);
// A smaller model loses more to the casts than it gains in the products.
constexpr int64_t kMinBf16Parameters = 100'000;
// On a CPU, a batch's activations should stay in the cache.
constexpr int64_t kCpuEvalBatchSize = 256;
constexpr int64_t kCudaEvalBatchSize = 8192;

// What a failure is reported with.
struct Phase {
  const char* name = "PHASE_START";
  // The batch that the worker may halve after running out of memory, or 0.
  int64_t batch_size = 0;
};

at::Device ChooseDevice(const Job& job) {
  if (!job.cuda) return at::kCPU;
  if (!at::hasCUDA()) {
    throw InvalidJob("resources.gpus: this trainer's LibTorch has no CUDA, or finds no GPU");
  }
  return {at::kCUDA, 0};
}

// "auto" never looks at a timing, so that like hardware always gives the same results.
at::ScalarType ChoosePrecision(const Job& job, int64_t parameters) {
  if (job.precision != "auto") return job.precision == "bf16" ? at::kBFloat16 : at::kFloat;
  const bool native = job.cuda ? at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8()
                               : at::cpu::is_avx512_bf16_supported();
  return native && parameters >= kMinBf16Parameters ? at::kBFloat16 : at::kFloat;
}

class Trainer {
 public:
  Trainer(Connection& worker, Phase& phase)
      : worker_(worker),
        phase_(phase),
        device_(ChooseDevice(worker.job())),
        dataset_(LoadDataset(worker.job().data)),
        training_(dataset_.training, dataset_.regression, device_),
        validation_(dataset_.validation, dataset_.regression, device_) {}

  void Run() {
    const Job& job = worker_.job();
    const int64_t steps_per_epoch =
        job.in_epochs ? (training_.size() + job.batch_size - 1) / job.batch_size : 0;
    for (std::vector<Segment> segments; !(segments = worker_.Next(steps_per_epoch)).empty();) {
      for (const Segment& segment : segments) RunSegment(segment, segments.size() == 1);
    }
  }

 private:
  void RunSegment(const Segment& segment, bool alone) {
    phase_ = {"PHASE_TRAIN"};
    if (!segment.continues || !alone) Load(segment);
    const at::Tensor average = Train(segment);

    int64_t eval_batch_size = device_.is_cpu() ? kCpuEvalBatchSize : kCudaEvalBatchSize;
    if (segment.max_eval_batch_size > 0) {
      eval_batch_size = std::min(eval_batch_size, segment.max_eval_batch_size);
    }
    std::map<std::string, Scores> candidates;
    if (average.defined()) {
      const at::Tensor& parameters = lineage_->model().parameters();
      const at::Tensor raw = parameters.clone();
      parameters.copy_(average);
      candidates["averaged"] = SaveCandidate(segment.averaged_output, eval_batch_size);
      parameters.copy_(raw);
    }
    candidates["raw"] = SaveCandidate(segment.output, eval_batch_size);
    lineage_->SaveTrainingState(segment.output);
    worker_.Finish(segment, candidates,
                   {.precision = lineage_->model().precision() == at::kFloat ? "fp32" : "bf16",
                    .micro_batch_size = std::min(segment.params.batch_size, training_.size()),
                    .eval_batch_size = eval_batch_size});
  }

  void Load(const Segment& segment) {
    std::vector<int64_t> sizes = segment.params.hidden;
    sizes.insert(sizes.begin(), dataset_.inputs);
    sizes.push_back(dataset_.outputs);
    const at::ScalarType precision = ChoosePrecision(worker_.job(), Mlp::CountParameters(sizes));
    for (Batches* batches : {&training_, &validation_}) batches->SetPrecision(precision);
    lineage_.reset();
    lineage_.emplace(Mlp(std::move(sizes), device_, precision), segment);
  }

  // Returns the mean of the weights after each step, if the segment asks for it.
  at::Tensor Train(const Segment& segment) {
    const at::Tensor& parameters = lineage_->model().parameters();
    at::Tensor average;
    if (!segment.averaged_output.empty()) average = at::zeros_like(parameters);
    for (int64_t step = segment.start_step; step < segment.end_step;) {
      const int64_t first_step = step + 1;
      const Clock::time_point deadline = Clock::now() + kLogPeriod;
      std::vector<at::Tensor> losses;
      std::vector<double> rates;
      do {
        rates.push_back(segment.Rate(++step));
        losses.push_back(lineage_->Step(training_, segment.params, rates.back()));
        if (average.defined()) average.lerp_(parameters, 1.0 / (step - segment.start_step));
      } while (step < segment.end_step && Clock::now() < deadline);

      const at::Tensor host = at::stack(losses).cpu();
      const float* loss = host.const_data_ptr<float>();
      worker_.Log(segment, first_step,
                  {{"loss", std::vector<double>(loss, loss + losses.size())},
                   {"lr", rates},
                   {"wd", std::vector<double>(rates.size(), segment.params.weight_decay)}});
    }
    return average;
  }

  Scores SaveCandidate(const std::filesystem::path& folder, int64_t eval_batch_size) {
    phase_ = {"PHASE_EVALUATE", eval_batch_size};
    Scores scores = Evaluate(eval_batch_size);
    phase_ = {"PHASE_SAVE"};
    lineage_->SaveWeights(folder);
    WriteText(folder / "data.json", dataset_.description);
    return scores;
  }

  Scores Evaluate(int64_t batch_size) {
    std::vector<at::Tensor> parts;
    for (int64_t first = 0; first < validation_.size(); first += batch_size) {
      parts.push_back(lineage_->model().Predict(validation_.InOrder(first, batch_size).inputs));
    }
    const at::Tensor outputs = at::cat(parts);
    const at::Tensor& targets = validation_.targets();
    const auto mean = [](const at::Tensor& values) {
      return values.mean(at::kDouble).item<double>();
    };
    if (dataset_.regression) {
      const at::Tensor errors = outputs.sub(targets);
      const double loss = mean(errors.square());
      return {{"val_loss", loss},
              {"val_rmse", std::sqrt(loss) * dataset_.target_scale},
              {"val_mae", mean(errors.abs()) * dataset_.target_scale}};
    }
    const double loss = -mean(LogSoftmax(outputs).gather(1, targets));
    // A diverged model has no accuracy, although argmax would still pick a class.
    const double accuracy = std::isnan(loss) ? loss : mean(outputs.argmax(1, true).eq(targets));
    return {{"val_loss", loss}, {"val_accuracy", accuracy}};
  }

  Connection& worker_;
  Phase& phase_;
  at::Device device_;
  Dataset dataset_;
  Batches training_;
  Batches validation_;
  std::optional<Lineage> lineage_;
};

}  // namespace

bool Serve(Connection& worker) {
  const c10::InferenceMode no_autograd;
  // The moments of dead units decay into denormals, which many CPUs compute slowly. Threads that
  // start later inherit this.
  at::globalContext().setFlushDenormal(true);
  at::set_num_threads(worker.job().threads);
  Phase phase;
  const auto fail = [&](const char* kind, const char* message) {
    worker.Fail(kind, phase.name, message, phase.batch_size);
    return false;
  };
  try {
    Trainer(worker, phase).Run();
    return true;
  } catch (const InvalidJob& error) {
    return fail("KIND_INVALID_JOB", error.what());
  } catch (const c10::OutOfMemoryError& error) {
    return fail("KIND_OUT_OF_MEMORY", error.what_without_backtrace());
  } catch (const std::bad_alloc& error) {
    return fail("KIND_OUT_OF_MEMORY", error.what());
  } catch (const c10::Error& error) {
    return fail("KIND_ERROR", error.what_without_backtrace());
  } catch (const std::exception& error) {
    return fail("KIND_ERROR", error.what());
  }
}

}  // namespace lineal::trainer
