// The loop that every model runs in: Run() of task.h.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/stack.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <optional>

#include "worker/trainer/allocator.h"
#include "worker/trainer/connection.h"
#include "worker/trainer/learner.h"
#include "worker/trainer/task.h"

namespace lineal::trainer {
namespace {

using Clock = std::chrono::steady_clock;

// Reading losses waits for the device, so they gather there this long.
constexpr auto kLogPeriod = std::chrono::milliseconds(500);
// Keeps a message well below the protocol's limit.
constexpr size_t kMaxLoggedAtOnce = 4096;

// What a failure is reported with.
struct Phase {
  const char* name = "PHASE_START";
  // The batch that the worker may halve after running out of memory, or 0.
  int64_t batch_size = 0;
};

// 0 is no limit.
int64_t AtMost(int64_t size, int64_t limit) { return limit > 0 ? std::min(size, limit) : size; }

class Trainer {
 public:
  Trainer(Connection& worker, Phase& phase, Task task)
      : worker_(worker), phase_(phase), task_(std::move(task)), device_(worker.job(), task_) {
    if (task_.training.size < 1 || task_.validation.size < 1) {
      throw InvalidJob("the task needs both training and validation examples");
    }
  }

  void Run() {
    const Job& job = worker_.job();
    const int64_t steps_per_epoch =
        job.in_epochs ? (task_.training.size - 1) / BatchSize(job.params) + 1 : 0;
    for (Assignment next; !(next = worker_.Next(steps_per_epoch)).segments.empty();) Serve(next);
  }

 private:
  int64_t BatchSize(const Params& params) const {
    const int64_t size = params.Integer("batch_size", task_.options.batch_size);
    if (size < 1) throw InvalidJob("batch_size: must be at least 1");
    return std::min(size, task_.training.size);
  }

  void Serve(const Assignment& assignment) {
    const std::vector<Segment>& segments = assignment.segments;
    const int64_t batch_size = BatchSize(segments.front().params);
    if (worker_.job().in_epochs && batch_size != BatchSize(worker_.job().params)) {
      throw InvalidJob("space.batch_size: can be searched only when the length is in `steps`");
    }
    const Execution execution = Plan(assignment, batch_size);
    phase_ = {"PHASE_TRAIN"};
    if (!learner_ || !learner_->Fits(segments)) learner_.emplace(task_, device_, segments);
    learner_->Begin(segments);
    phase_.batch_size = execution.micro_batch_size;
    for (int64_t step = segments.front().start_step; step < segments.front().end_step;) {
      step = TrainAndLog(segments, step, batch_size, execution.micro_batch_size);
    }

    std::vector<std::map<std::string, Scores>> candidates(segments.size());
    const auto offer = [&](const char* name, std::filesystem::path Segment::* folder) {
      phase_ = {"PHASE_EVALUATE", execution.eval_batch_size};
      const std::vector<Scores> scores = learner_->Evaluate(execution.eval_batch_size);
      phase_ = {"PHASE_SAVE"};
      for (int64_t m = 0; m < std::ssize(segments); ++m) {
        candidates[m][name] = scores[m];
        learner_->SaveWeights(m, segments[m].*folder);
      }
    };
    if (!segments.front().averaged_output.empty()) {
      learner_->SwapAverage();
      offer("averaged", &Segment::averaged_output);
      learner_->SwapAverage();
    }
    offer("raw", &Segment::output);
    for (int64_t m = 0; m < std::ssize(segments); ++m) {
      learner_->SaveTrainingState(m, segments[m].output);
      worker_.Finish(segments[m], candidates[m], execution);
    }
  }

  Execution Plan(const Assignment& assignment, int64_t batch_size) const {
    const Options& options = task_.options;
    const int64_t micro =
        AtMost(AtMost(batch_size, options.micro_batch_size), assignment.max_micro_batch_size);
    // On a CPU, a batch's activations should stay in the cache.
    const int64_t eval = options.eval_batch_size > 0 ? options.eval_batch_size
                                                     : micro * (device_.get().is_cpu() ? 2 : 4);
    return {device_.PrecisionName(), micro,
            AtMost(std::min(eval, task_.validation.size), assignment.max_eval_batch_size)};
  }

  // Trains for one log period after `step`, and returns the last step.
  int64_t TrainAndLog(const std::vector<Segment>& segments, int64_t step, int64_t batch_size,
                      int64_t micro_batch_size) {
    const int64_t members = std::ssize(segments);
    const int64_t interval = worker_.job().diagnostics_interval;
    const int64_t first_step = step + 1;
    std::vector<Metrics> metrics(members);
    std::vector<at::Tensor> losses;
    std::vector<at::Tensor> norms;
    std::vector<double> scales;
    std::vector<double> examples;
    std::vector<Clock::time_point> times = {Clock::now()};
    size_t layer_points = 0;
    do {
      ++step;
      const Learner::Gradients gradients = learner_->Differentiate(batch_size, micro_batch_size);
      for (int64_t m = 0; m < members; ++m) {
        // A diverged trial overflows for ever, but its scale soon falls below 1.
        if (interval > 0 && (step % interval == 0 || (learner_->loss_scale(m) >= 1 &&
                                                      learner_->Overflowed(m, gradients)))) {
          learner_->LogLayers(m, step, metrics[m]);
          layer_points += metrics[m].size();
        }
        scales.push_back(learner_->loss_scale(m));
        learner_->Update(m, step, gradients);
      }
      losses.push_back(gradients.losses);
      norms.push_back(gradients.scaled_norms);
      examples.push_back(static_cast<double>(gradients.examples));
      times.push_back(Clock::now());
    } while (step < segments.front().end_step && times.back() < times.front() + kLogPeriod &&
             losses.size() + layer_points < kMaxLoggedAtOnce);

    const at::Tensor host_losses = at::stack(losses).cpu();
    const at::Tensor host_norms = at::stack(norms).cpu();
    const float* const loss = host_losses.const_data_ptr<float>();
    const float* const norm = host_norms.const_data_ptr<float>();
    const int64_t steps = std::ssize(losses);
    // A GPU runs behind the clock, so its steps share their time evenly.
    const Clock::duration even = (Clock::now() - times.front()) / steps;
    const auto seconds = [&](int64_t i) {
      return std::chrono::duration<double>(device_.get().is_cpu() ? times[i + 1] - times[i] : even)
          .count();
    };
    const double memory = device_.MemoryBytes();
    for (int64_t m = 0; m < members; ++m) {
      const auto add = [&](const char* name, const auto& value) {
        Series& series = metrics[m][name] = {.first_step = first_step};
        for (int64_t i = 0; i < steps; ++i) series.values.push_back(value(i));
      };
      const UpdateRule& rule = learner_->rule(m);
      add("loss", [&](int64_t i) { return loss[i * members + m]; });
      add("lr", [&](int64_t i) { return rule.Rate(first_step + i); });
      add("wd", [&](int64_t) { return rule.weight_decay; });
      add("grad_norm", [&](int64_t i) { return norm[i * members + m] / scales[i * members + m]; });
      add("loss_scale", [&](int64_t i) { return scales[i * members + m]; });
      add("steps_per_second", [&](int64_t i) { return 1 / seconds(i); });
      add("samples_per_second", [&](int64_t i) { return examples[i] / seconds(i); });
      add("memory_bytes", [&](int64_t) { return memory; });
      worker_.Log(segments[m], metrics[m]);
    }
    return step;
  }

  Connection& worker_;
  Phase& phase_;
  Task task_;
  Device device_;
  std::optional<Learner> learner_;
};

// Returns false after a failure, which it has reported to the worker.
bool Serve(Connection& worker, const std::function<Task(const Job&)>& make_task) {
  // The moments of dead units decay into denormals, which many CPUs compute slowly. Threads that
  // start later inherit this.
  at::globalContext().setFlushDenormal(true);
  at::set_num_threads(worker.job().threads);
  // Random data that the task makes up must be the same in every process.
  at::manual_seed(0);
  Phase phase;
  const auto fail = [&](const char* kind, const char* message) {
    worker.Fail(kind, phase.name, message, phase.batch_size);
    return false;
  };
  try {
    Trainer(worker, phase, make_task(worker.job())).Run();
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

}  // namespace

void Run(const std::function<Task(const Job&)>& make_task) {
  const char* address = std::getenv("LINEAL_SOCKET");
  if (address == nullptr) {
    std::fputs("A worker starts this program. Use `lineal run` on a job that names it.\n", stderr);
    std::exit(2);
  }
  TuneAllocation();
  bool served = false;
  try {
    Connection worker(address);
    served = Serve(worker, make_task);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trainer: %s\n", error.what());
  }
  std::fflush(nullptr);
  std::quick_exit(served ? 0 : 1);  // Skips LibTorch's slow static destructors.
}

}  // namespace lineal::trainer
