// `lineal check`: a few short runs that show whether a search over a job would work.
#include <cmath>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/daemons.h"
#include "client/cli/interrupt.h"
#include "client/cli/rehearsal.h"
#include "client/cli/table.h"
#include "common/spelling.h"
#include "common/text.h"
#include "scheduler/policy/policy.h"

namespace lineal {
namespace {

using Result = Rehearsal::Result;

// Between runs that are not repeatable, a difference counts from this many times their own.
constexpr double kNoiseFactor = 10;
// The rate of steps is taken from a run that is this much longer than the shortest.
constexpr absl::Duration kTimedSpan = absl::Milliseconds(300);
// What handing out a segment and committing it take, which a rehearsal does without.
constexpr double kCommitSeconds = 0.003;
constexpr size_t kNamesShown = 40;

// To two significant digits.
std::string Rough(double value) {
  return ShortText(std::strtod(absl::StrFormat("%.1e", value).c_str(), nullptr));
}

std::string Percent(double share) { return Rough(100 * share) + "%"; }

std::string SizeText(double bytes) {
  const char* units[] = {" bytes", " kB", " MB", " GB", " TB"};
  const int power = std::clamp(static_cast<int>(std::log10(bytes + 1) / 3), 0, 4);
  return Rough(bytes / std::pow(1000, power)) + units[power];
}

std::string TimeText(double seconds) {
  if (seconds < 1) return Rough(seconds * 1000) + " ms";
  if (seconds < 100) return Rough(seconds) + " s";
  return seconds < 6000 ? Rough(seconds / 60) + " min" : Rough(seconds / 3600) + " h";
}

// A value far from `value`, if the dimension has another.
v1::Scalar Opposite(const Dimension& dimension, const v1::Scalar& value) {
  const v1::Scalar top = dimension.At(0.999);
  return Equal(top, value) ? dimension.At(0) : top;
}

class Checker {
 public:
  Checker(const Job& job, const Arguments& arguments, const WorkerOptions& machine,
          const std::stop_token& stop)
      : spec_(job.spec),
        machine_(machine),
        steps_(arguments.steps.value_or(10)),
        rehearsal_(job, ChooseGpus(), stop) {}

  absl::Status Run() {
    LINEAL_RETURN_IF_ERROR(Start());
    LINEAL_ASSIGN_OR_RETURN(const Result whole, Train(0, 2 * steps_));
    LINEAL_RETURN_IF_ERROR(CheckMetric(whole));
    LINEAL_ASSIGN_OR_RETURN(const Result again, Train(0, 2 * steps_));
    CheckRepetition(whole, again);
    LINEAL_ASSIGN_OR_RETURN(const Result first_half,
                            rehearsal_.Train({params_, 0, steps_, total_steps_, true}));
    rehearsal_.EndProcess();
    LINEAL_ASSIGN_OR_RETURN(const Result second_half, Train(steps_, 2 * steps_));
    CheckResume(whole, second_half);
    LINEAL_RETURN_IF_ERROR(CheckMutations(second_half));
    LINEAL_RETURN_IF_ERROR(Forecast(first_half, again));
    if (failures_ == 0) return absl::OkStatus();
    return Refused(failures_, failures_ == 1 ? " check" : " checks", " failed.");
  }

 private:
  enum Verdict { kOk, kUnsure, kFailed, kEstimate };

  void Report(Verdict verdict, std::string_view topic, const auto&... parts) {
    const char* words[] = {"ok", "unsure", "FAILED", ""};
    failures_ += verdict == kFailed;
    std::cout << absl::StrFormat("%-7s %-9s %s\n", words[verdict], topic,
                                 PrintableLines(absl::StrCat(parts...)))
              << std::flush;
  }

  std::vector<std::string> ChooseGpus() const {
    return {machine_.gpus.begin(),
            machine_.gpus.begin() + static_cast<int>(std::ceil(spec_.resources().gpus()))};
  }

  Timeline timeline() const { return {spec_, rehearsal_.steps_per_epoch()}; }

  absl::StatusOr<Result> Train(int64_t start_step, int64_t end_step) {
    return rehearsal_.Train({params_, start_step, end_step, total_steps_});
  }

  // The middle of the space, but the shortest warmup, during which other values do little.
  absl::Status ChooseValues() {
    LINEAL_ASSIGN_OR_RETURN(space_, Space::Create(spec_, timeline()));
    for (const Dimension& dimension : space_.dimensions()) {
      params_[dimension.name()] =
          dimension.name() == kWarmupSteps ? dimension.At(0) : dimension.StartAt(0.5);
    }
    return absl::OkStatus();
  }

  absl::Status Start() {
    LINEAL_RETURN_IF_ERROR(ChooseValues());
    const absl::Time start = absl::Now();
    LINEAL_RETURN_IF_ERROR(rehearsal_.Prepare(params_));
    start_seconds_ = absl::ToDoubleSeconds(absl::Now() - start);
    if (!timeline().measured()) {
      return Refused("The job counts epochs, but the trial does not say how many steps one has.");
    }
    LINEAL_RETURN_IF_ERROR(ChooseValues());  // The default warmup depends on the epoch's steps.
    total_steps_ = timeline().TotalSteps(params_);
    steps_ = std::min(steps_, total_steps_ / 2);
    if (steps_ == 0) return Refused("A run of one step is too short to check.");
    Report(kOk, "start", "The trial is ready after ", TimeText(start_seconds_), ". Trying ",
           2 * steps_, " of its ", total_steps_, " steps with ", ShortText(params_));
    return absl::OkStatus();
  }

  absl::Status CheckMetric(const Result& result) {
    const auto found = result.metrics.find(spec_.metric());
    if (found != result.metrics.end() && found->second.contains(2 * steps_)) {
      const double score = found->second.at(2 * steps_);
      Report(std::isfinite(score) ? kOk : kFailed, "metric", spec_.metric(), " is ",
             ShortText(score), " at step ", 2 * steps_, ".");
      if (std::isfinite(score)) return absl::OkStatus();
      return Refused("The trial diverges in the middle of the space. Narrow the ranges.");
    }
    std::vector<std::string> names;
    for (const auto& [name, points] : result.metrics) {
      if (points.contains(2 * steps_)) names.push_back(name);
    }
    // Per-layer metrics, whose names are long, are the first to be cut.
    std::ranges::stable_sort(names, {}, &std::string::size);
    names.resize(std::min(names.size(), kNamesShown));
    Report(kFailed, "metric", "The trial does not report \"", spec_.metric(),
           "\" at a segment's end.", DidYouMean(spec_.metric(), names));
    return Refused("The other checks need the metric.");
  }

  // The largest relative difference in the score or a loss, at the steps that both have. Other
  // metrics may be times, or may only repeat a hyperparameter that was never applied.
  double Distance(const Result& a, const Result& b) const {
    double largest = 0;
    for (const auto& [name, points] : a.metrics) {
      const auto other = b.metrics.find(name);
      if (other == b.metrics.end() || (name != spec_.metric() && !name.ends_with("loss"))) continue;
      for (const auto& [step, x] : points) {
        const auto point = other->second.find(step);
        if (point == other->second.end()) continue;
        const double y = point->second;
        if (x == y || (std::isnan(x) && std::isnan(y))) continue;
        const double gap = std::abs(x - y) / std::max(std::abs(x), std::abs(y));
        largest = std::max(largest, std::isfinite(gap) ? gap : 1);
      }
    }
    return largest;
  }

  void CheckRepetition(const Result& whole, const Result& again) {
    noise_ = Distance(whole, again);
    if (noise_ == 0) return Report(kOk, "repeat", "The same seed gives the same run.");
    Report(kUnsure, "repeat", "Two runs from the same seed differ by up to ", Percent(noise_),
           ". Unless the GPU's kernels are the cause, seed everything from the segment's seed, ",
           "and keep no state from the trial before.");
  }

  void CheckResume(const Result& whole, const Result& second_half) {
    const double distance = Distance(whole, second_half);
    if (distance == 0) {
      Report(kOk, "resume", "A new process goes on exactly from a checkpoint.");
    } else if (distance <= kNoiseFactor * noise_) {
      Report(kUnsure, "resume", "A resumed run differs by up to ", Percent(distance),
             ", which the difference between runs may explain.");
    } else {
      Report(kFailed, "resume", "A resumed run differs from an unbroken one by up to ",
             Percent(distance), ". Save the optimizer, the random state and the place in the ",
             "data along with the weights.");
    }
  }

  absl::Status CheckMutations(const Result& unchanged) {
    for (const Dimension& dimension : space_.dimensions()) {
      if (!dimension.is_mutable()) continue;
      const std::string& name = dimension.name();
      Params params = params_;
      params[name] = Opposite(dimension, params_.at(name));
      const std::string change = absl::StrCat(name, " from ", ShortText(params_.at(name)), " to ",
                                              ShortText(params[name]));
      // A warmup that is over is never mutated.
      if (name == kWarmupSteps && ToDouble(params[name]) <= steps_ + 1) continue;
      const auto mutated = rehearsal_.Train({params, steps_, 2 * steps_, total_steps_});
      if (absl::IsCancelled(mutated.status())) return mutated.status();
      if (!mutated.ok()) {
        Report(kFailed, "mutation", "Changing ", change, " fails. If it shapes the model, give it ",
               "`mutable: false`.\n", mutated.status().message());
        rehearsal_.EndProcess();
      } else if (const double effect = Distance(unchanged, *mutated);
                 effect > kNoiseFactor * noise_) {
        Report(kOk, "mutation", "Changing ", change, " takes effect.");
      } else if (effect > 0) {
        Report(kUnsure, "mutation", "Changing ", change, " shows no more than runs differ anyway.");
      } else {
        Report(kFailed, "mutation", "Changing ", change, " changes neither the score nor a loss. ",
               "Apply it after loading a checkpoint. If it acts slowly, pass more --steps.");
      }
    }
    return absl::OkStatus();
  }

  int Slots(int trials) const {
    const v1::Resources& needs = spec_.resources();
    const worker::v1::Offer& has = machine_.offer;
    double slots = has.slots() > 0 ? has.slots() : has.cpus() / needs.cpus();
    if (needs.gpus() > 0) slots = std::min(slots, has.gpus() / needs.gpus());
    if (needs.memory_gb() > 0) slots = std::min(slots, has.memory_gb() / needs.memory_gb());
    return std::clamp(static_cast<int>(slots), 1, trials);
  }

  // `short_run` has steps_ steps, and `long_run` twice as many.
  absl::Status Forecast(const Result& short_run, Result long_run) {
    int64_t length = 2 * steps_;
    while (long_run.time - short_run.time < kTimedSpan && length < total_steps_) {
      const int64_t longer = std::min(4 * length, total_steps_);
      absl::StatusOr<Result> next = Train(0, longer);
      if (absl::IsAborted(next.status())) break;
      LINEAL_ASSIGN_OR_RETURN(long_run, std::move(next));
      length = longer;
    }
    const double gained = absl::ToDoubleSeconds(long_run.time - short_run.time);
    const double step_seconds = std::max(gained, 0.0) / (length - steps_);
    const double end_seconds =
        std::max(absl::ToDoubleSeconds(short_run.time) - steps_ * step_seconds, 0.0) +
        kCommitSeconds;

    const Timeline line = timeline();
    const int trials = PolicyFor(spec_.algorithm()).Start({spec_, space_, line}).size();
    const double steps = 1.0 * spec_.population() * line.FullRunSteps();
    const double rounds = std::ceil(line.full_run() / line.interval());
    const double segments = trials + spec_.population() * (rounds - 1);
    const int slots = Slots(trials);
    Report(kEstimate, "time", "About ",
           TimeText(start_seconds_ + (steps * step_seconds + segments * end_seconds) / slots),
           " on ", slots, slots == 1 ? " slot: " : " slots: ", static_cast<int64_t>(steps),
           " steps of ", TimeText(step_seconds), ", and ", TimeText(end_seconds),
           " to score and save each of about ", static_cast<int64_t>(segments), " segments.");
    // A round's checkpoints are written while those of the round before are still needed.
    const int checkpoints =
        std::max(trials, 2 * spec_.population()) + slots + 1 + spec_.keep_checkpoints();
    const double history = steps * long_run.metric_bytes / length;
    Report(kEstimate, "disk", "Up to about ",
           SizeText(1.0 * checkpoints * long_run.checkpoint_bytes + history), ": ", checkpoints,
           " checkpoints of ", SizeText(long_run.checkpoint_bytes), ", and ", SizeText(history),
           " of history.");
    return absl::OkStatus();
  }

  const v1::StudySpec& spec_;
  const WorkerOptions& machine_;
  int64_t steps_;  // Of half a tried run.
  Rehearsal rehearsal_;
  Space space_;
  Params params_;
  int64_t total_steps_ = 0;
  double start_seconds_ = 0;
  double noise_ = 0;  // The Distance of two like runs.
  int failures_ = 0;
};

}  // namespace

absl::Status CheckCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Job job, Job::Load(arguments));
  const std::stop_token stop = CatchInterrupts();
  const WorkerOptions machine = LocalWorker(arguments);
  LINEAL_RETURN_IF_ERROR(CheckMachine(job.spec.resources(), machine.offer));
  const absl::Status status = Checker(job, arguments, machine, stop).Run();
  return {status.code(), PrintableLines(status.message())};
}

}  // namespace lineal
