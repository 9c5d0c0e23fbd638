// Each export adds a file to a run, whole or not at all, and names it after its last segment.
// So the names say what has been exported, and nothing else has to.
#include <fcntl.h>

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/export/event_file.h"
#include "client/export/tracker.h"
#include "common/params.h"
#include "common/series.h"
#include "common/status.h"

namespace lineal {
namespace {

// A hyperparameter holds through a segment, so it needs no point at every step of a long one. But
// with points only at the ends, TensorBoard's smoothing would bend it.
constexpr int64_t kParamPointsPerSegment = 100;

std::vector<fs::path> OurFiles(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& path : fs::recursive_directory_iterator(folder, absent)) {
    const std::string name = path.filename();
    if (name.starts_with("events.out.tfevents.") && absl::StrContains(name, ".lineal-")) {
      files.push_back(path);
    }
  }
  return files;
}

class TensorBoard final : public Tracker {
 public:
  TensorBoard(const v1::Study& study, const fs::path& folder)
      : folder_(folder / study.name()),
        created_(study.create_time().seconds()),
        prefix_(absl::StrFormat("events.out.tfevents.%d.lineal-%d.", created_,
                                study.create_time().nanos())) {}

  ~TensorBoard() override {
    if (file_.is_open()) RemoveAll(draft());
  }

  absl::Status Claim(bool overwrite) {
    LINEAL_RETURN_IF_ERROR(MakeFolders(folder_));
    absl::StatusOr<Fd> lock = TryLock(folder_ / ".lock");
    if (absl::IsAlreadyExists(lock.status())) {
      return Refused("Another export is writing to ", folder_.native(), ".");
    }
    LINEAL_ASSIGN_OR_RETURN(lock_, std::move(lock));
    for (const fs::path& path : OurFiles(folder_)) {
      if (path.filename().native().starts_with(prefix_)) continue;
      if (!overwrite) {
        return Refused(folder_.native(), " holds another study of this name. Choose another ",
                       "folder, or pass --force to replace it.");
      }
      RemoveAll(path);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Begin(const TrackedRun& run) override {
    is_best_ = run.is_best();
    target_ = FileOf(run, run.segments.back());
    LINEAL_RETURN_IF_ERROR(MakeFolders(target_.parent_path()));
    std::map<fs::path, int64_t> last_steps;
    for (const v1::Segment& segment : run.segments) {
      last_steps[FileOf(run, segment)] = segment.end_step();
    }
    // A file that ends in another segment is of a lineage that has since been beaten.
    int64_t last_step = 0;
    for (const fs::path& path : OurFiles(target_.parent_path())) {
      if (last_steps.contains(path)) {
        last_step = std::max(last_step, last_steps.at(path));
      } else {
        RemoveAll(path);
      }
    }
    events_.reset();
    return last_step;
  }

  absl::Status Add(const v1::ReadHistoryResponse& part) override {
    if (!events_) {
      LINEAL_ASSIGN_OR_RETURN(file_, Open(draft(), O_WRONLY | O_CREAT | O_TRUNC, 0666));
      events_.emplace(created_);
    }
    const v1::Segment& segment = part.segment();
    const int64_t stride =
        (segment.end_step() - segment.start_step() - 1) / kParamPointsPerSegment + 1;
    std::vector<int> next(part.series_size());
    for (int64_t step = part.first_step(); step <= part.last_step(); ++step) {
      for (int i = 0; i < part.series_size(); ++i) {
        const v1::Series& series = part.series(i);
        if (next[i] == PointCount(series) || StepAt(series, next[i]) != step) continue;
        if (series.values().empty()) {
          events_->AddHistogram(series.name(), series.histograms(next[i]++));
        } else {
          events_->AddNumber(series.name(), series.values(next[i]++));
        }
      }
      if (step == segment.end_step() || (step - segment.start_step() - 1) % stride == 0) {
        AddParams(segment, step);
      }
      events_->EndStep(step);
    }
    return WriteAll(file_, events_->Take(), draft());
  }

  absl::Status End() override {
    if (!events_) return absl::OkStatus();
    file_ = Fd();
    return Rename(draft(), target_);
  }

  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  fs::path draft() const { return folder_ / ".draft"; }

  // TensorBoard reads a run's files in the order of their names.
  fs::path FileOf(const TrackedRun& run, const v1::Segment& last) const {
    return folder_ / run.name / absl::StrFormat("%s%012d", prefix_, last.id());
  }

  void AddParams(const v1::Segment& segment, int64_t step) {
    if (is_best_) events_->AddNumber("lineage/trial", segment.trial());
    for (const auto& [name, value] : segment.params()) {
      const std::string tag = "hparams/" + name;
      if (IsNumeric(value) || value.has_flag()) {
        events_->AddNumber(tag, value.has_flag() ? value.flag() : ToDouble(value));
      } else if (step == segment.start_step() + 1) {
        // Indented, which makes it a block of code, and so keeps it text.
        events_->AddMarkdown(
            tag,
            "    " + absl::StrReplaceAll(ShortText(value), {{"\n", "\n    "}, {"\r", "\n    "}}));
      }
    }
  }

  const fs::path folder_;
  const int64_t created_;
  const std::string prefix_;
  Fd lock_;

  // Of the run that has begun.
  bool is_best_ = false;
  fs::path target_;
  Fd file_;
  std::optional<EventWriter> events_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tracker>> OpenTensorBoard(const v1::Study& study,
                                                         const fs::path& folder, bool overwrite) {
  auto tracker = std::make_unique<TensorBoard>(study, folder);
  LINEAL_RETURN_IF_ERROR(tracker->Claim(overwrite));
  return tracker;
}

}  // namespace lineal
