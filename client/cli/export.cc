// `lineal export`. It is a client like any other, so a slow tracker holds up nothing but itself.
#include <fstream>
#include <iostream>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cli/api.h"
#include "client/cli/best.h"
#include "client/cli/history_table.h"
#include "client/cli/interrupt.h"
#include "client/export/tracker.h"
#include "common/study_state.h"

namespace lineal {
namespace {

constexpr absl::Duration kMinRest = absl::Milliseconds(200);
constexpr absl::Duration kMaxRest = absl::Seconds(10);
// When following, it rests for this many times as long as its last look at the study took.
constexpr int kRestFactor = 10;

// A history up to its last committed step, which later steps do not change.
struct Settled {
  v1::ReadHistoryRequest request;
  TrackedRun run;
};

class Exporter {
 public:
  Exporter(const Arguments& arguments, std::stop_token stop)
      : arguments_(arguments), stop_(std::move(stop)) {}

  // Exports what is new, and returns whether the study has ended.
  absl::StatusOr<bool> CatchUp() {
    LINEAL_ASSIGN_OR_RETURN(const Api api,
                            Api::Open(arguments_.scheduler, Api::Fallback::kReadOnly));
    LINEAL_ASSIGN_OR_RETURN(const v1::Study study, api.GetStudy(arguments_.study));
    if (!exported_) LINEAL_RETURN_IF_ERROR(Start(study));
    if (study.create_time().SerializeAsString() != created_) {
      return Refused("The study was started again. Export it anew.");
    }
    const std::pair progress(study.committed_segments(), HasEnded(study));
    if (progress == exported_) return HasEnded(study);

    LINEAL_ASSIGN_OR_RETURN(std::vector<Settled> histories, ReadTrials(api, study));
    if (!arguments_.csv.empty()) LINEAL_RETURN_IF_ERROR(WriteCsv(api, histories));
    for (const Settled& history : histories) LINEAL_RETURN_IF_ERROR(Track(api, history));
    if (study.has_best() && !trackers_.empty()) LINEAL_RETURN_IF_ERROR(TrackWinner(api, study));
    exported_ = progress;
    trials_ = histories.size();
    steps_ = 0;
    for (const Settled& history : histories) steps_ += history.request.last_step();
    return HasEnded(study);
  }

  absl::Status Finish() {
    for (const auto& tracker : trackers_) LINEAL_RETURN_IF_ERROR(tracker->Finish());
    if (arguments_.csv == "-") return absl::OkStatus();
    std::cout << "Exported " << steps_ << " steps of " << trials_ << " trials.\n";
    if (!exported_->second) {
      std::cout << "The study has not ended. The same command adds the rest later"
                << (arguments_.wandb.empty() ? "" : ", and gives W&B the winner's run") << ".\n";
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Start(const v1::Study& study) {
    const std::string& csv = arguments_.csv;
    if (std::error_code ignored; !csv.empty() && csv != "-" && fs::exists(csv, ignored)) {
      if (!fs::is_regular_file(csv, ignored)) return Refused(csv, " is not a plain file.");
      if (!arguments_.force && !ReadFile(csv, 100).value_or("").starts_with("step,trial")) {
        return Refused(csv, " exists and is no export. Choose another name, or pass --force.");
      }
    }
    if (!arguments_.tensorboard.empty()) {
      LINEAL_ASSIGN_OR_RETURN(trackers_.emplace_back(),
                              OpenTensorBoard(study, arguments_.tensorboard, arguments_.force));
    }
    if (!arguments_.wandb.empty()) {
      LINEAL_ASSIGN_OR_RETURN(trackers_.emplace_back(), OpenWandb(study, arguments_.wandb, stop_));
    }
    created_ = study.create_time().SerializeAsString();
    exported_.emplace(-1, false);
    return absl::OkStatus();
  }

  absl::Status Read(const Api& api, const v1::ReadHistoryRequest& request,
                    absl::FunctionRef<void(const v1::ReadHistoryResponse&)> visit) const {
    return api.Read(&Api::Stub::ReadHistory, request, visit, stop_);
  }

  absl::StatusOr<Settled> Settle(const Api& api, v1::ReadHistoryRequest request) const {
    Settled history{request};
    request.set_segments_only(true);
    LINEAL_RETURN_IF_ERROR(Read(api, request, [&](const v1::ReadHistoryResponse& part) {
      if (part.segment().state() != v1::Segment::STATE_COMMITTED) return;
      history.run.segments.push_back(part.segment());
      history.request.set_last_step(part.last_step());
    }));
    return history;
  }

  // Those that have committed a segment.
  absl::StatusOr<std::vector<Settled>> ReadTrials(const Api& api, const v1::Study& study) const {
    LINEAL_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials, api.ListTrials(study.name()));
    const int digits = absl::StrCat(trials.size() - 1).size();
    std::vector<Settled> histories;
    for (const v1::Trial& trial : trials) {
      auto request = About<v1::ReadHistoryRequest>(study.name());
      request.set_trial(trial.id());
      LINEAL_ASSIGN_OR_RETURN(Settled history, Settle(api, request));
      history.run.name = absl::StrFormat("trial-%0*d", digits, trial.id());
      history.run.complete = !arguments_.follow || (trial.state() != v1::Trial::STATE_PENDING &&
                                                    trial.state() != v1::Trial::STATE_RUNNING);
      if (!history.run.segments.empty()) histories.push_back(std::move(history));
    }
    return histories;
  }

  absl::Status TrackWinner(const Api& api, const v1::Study& study) {
    auto request = About<v1::ReadHistoryRequest>(study.name());
    request.set_best(true);
    request.set_lineage(true);
    LINEAL_ASSIGN_OR_RETURN(Settled history, Settle(api, request));
    history.run.name = "best";
    history.run.complete = HasEnded(study);
    if (!arguments_.checkpoint || !HasEnded(study)) return Track(api, history);
    history.run.checkpoint = fs::temp_directory_path() / ("lineal-" + RandomHex(8));
    const absl::Cleanup remove = [&] { RemoveAll(history.run.checkpoint); };
    LINEAL_RETURN_IF_ERROR(MakePrivateFolder(history.run.checkpoint));
    LINEAL_RETURN_IF_ERROR(
        DownloadBest(api, {.study = study.name(), .output = history.run.checkpoint}).status());
    return Track(api, history);
  }

  absl::Status Track(const Api& api, const Settled& history) {
    const TrackedRun& run = history.run;
    const std::pair state(run.segments.back().id(), run.complete);
    if (tracked_[run.name] == state) return absl::OkStatus();
    std::set<int64_t> ids;
    for (const v1::Segment& segment : run.segments) ids.insert(segment.id());
    for (const auto& tracker : trackers_) {
      LINEAL_ASSIGN_OR_RETURN(const int64_t present, tracker->Begin(run));
      v1::ReadHistoryRequest request = history.request;
      request.set_first_step(present + 1);
      request.add_metrics("*");
      int64_t added = present;
      absl::Status status;
      const auto add = [&](const v1::ReadHistoryResponse& part) {
        if (!status.ok() || !ids.contains(part.segment().id())) return;
        status = tracker->Add(part);
        added = part.last_step();
      };
      if (present < request.last_step()) status.Update(Read(api, request, add));
      LINEAL_RETURN_IF_ERROR(status);
      if (added < request.last_step()) return absl::AbortedError("The history has changed.");
      LINEAL_RETURN_IF_ERROR(tracker->End());
    }
    tracked_[run.name] = state;
    return absl::OkStatus();
  }

  // The columns of all the histories, which the first message of each names.
  absl::StatusOr<v1::ReadHistoryResponse> ReadHeader(const Api& api,
                                                     const std::vector<Settled>& histories) const {
    std::set<std::string> params, metrics;
    for (const Settled& history : histories) {
      v1::ReadHistoryRequest request = history.request;
      request.set_first_step(request.last_step());
      LINEAL_RETURN_IF_ERROR(Read(api, request, [&](const v1::ReadHistoryResponse& part) {
        params.insert(part.param_names().begin(), part.param_names().end());
        metrics.insert(part.metric_names().begin(), part.metric_names().end());
      }));
    }
    v1::ReadHistoryResponse header;
    header.mutable_param_names()->Assign(params.begin(), params.end());
    header.mutable_metric_names()->Assign(metrics.begin(), metrics.end());
    return header;
  }

  absl::Status PrintCsv(const Api& api, const std::vector<Settled>& histories,
                        std::ostream& out) const {
    LINEAL_ASSIGN_OR_RETURN(const v1::ReadHistoryResponse header, ReadHeader(api, histories));
    HistoryTable table(out, Format::kCsv, {}, header);
    for (const Settled& history : histories) {
      LINEAL_RETURN_IF_ERROR(Read(api, history.request, [&](const v1::ReadHistoryResponse& part) {
        if (part.has_segment()) table.Add(part);
      }));
    }
    table.Finish();
    return absl::OkStatus();
  }

  // The file is replaced in one step, since later steps may bring new columns.
  absl::Status WriteCsv(const Api& api, const std::vector<Settled>& histories) const {
    if (arguments_.csv == "-") return PrintCsv(api, histories, std::cout);
    const fs::path draft = absl::StrCat(arguments_.csv, ".", RandomHex(4), ".draft");
    std::ofstream out(draft);
    if (!out) return FileError("write", arguments_.csv);
    const absl::Cleanup remove = [&] { RemoveAll(draft); };
    LINEAL_RETURN_IF_ERROR(PrintCsv(api, histories, out));
    return out.flush() ? Rename(draft, arguments_.csv) : FileError("write", arguments_.csv);
  }

  const Arguments& arguments_;
  const std::stop_token stop_;
  std::vector<std::unique_ptr<Tracker>> trackers_;
  std::string created_;
  // The study's committed segments and whether it had ended, at the last export.
  std::optional<std::pair<int64_t, bool>> exported_;
  // The last segment of each run and whether it was complete.
  std::map<std::string, std::pair<int64_t, bool>> tracked_;
  size_t trials_ = 0;
  int64_t steps_ = 0;
};

absl::Status Export(const Arguments& arguments, const std::stop_token& stop) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  Exporter exporter(arguments, stop);
  for (absl::Duration rest; !stopped.WaitForNotificationWithTimeout(rest);) {
    const absl::Time start = absl::Now();
    const bool first =
        rest == absl::ZeroDuration();  // It has the backlog, and starts the trackers.
    const absl::StatusOr<bool> ended = exporter.CatchUp();
    if (ended.ok() && (*ended || !arguments.follow)) return exporter.Finish();
    // When `lineal run` ends, its scheduler goes, and the next try reads the data folder.
    const bool passing = absl::IsAborted(ended.status()) ||
                         (absl::IsUnavailable(ended.status()) && arguments.scheduler.empty());
    if (!passing || arguments.csv == "-") LINEAL_RETURN_IF_ERROR(ended.status());
    rest = first || passing ? kMinRest
                            : std::clamp(kRestFactor * (absl::Now() - start), kMinRest, kMaxRest);
  }
  return absl::CancelledError();
}

}  // namespace

absl::Status ExportCommand(const Arguments& arguments) {
  if (arguments.tensorboard.empty() && arguments.wandb.empty() && arguments.csv.empty()) {
    return Invalid("Say where to, with --tensorboard DIR, --wandb PROJECT or --csv FILE.");
  }
  if (arguments.csv == "-" && arguments.follow) return Invalid("--follow needs a file for --csv.");
  const std::stop_token stop = CatchInterrupts();
  absl::Status status = Export(arguments, stop);
  if (status.ok() || !stop.stop_requested()) return status;
  return absl::CancelledError("Stopped. The same command exports the rest.");
}

}  // namespace lineal
