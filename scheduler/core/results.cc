#include "scheduler/core/results.h"

#include "absl/strings/str_join.h"
#include "common/series.h"
#include "common/spelling.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr size_t kMaxNamesShown = 40;

absl::Status MissingMetric(Database& db, const std::string& metric, int64_t attempt) {
  std::vector<std::string> names;
  for (const SeriesInfo& series : ListSeries(db.sql(), attempt)) {
    if (series.name == metric) {
      return absl::NotFoundError(
          absl::StrCat("The metric \"", metric,
                       "\" has no value at the segment's last step. Pass it to finish()."));
    }
    if (!series.histograms) names.push_back(series.name);
  }
  std::string hint = DidYouMean(metric, names);
  if (!hint.ends_with('?')) hint.clear();
  // Per-layer metrics, whose names are long, are the first to be cut.
  std::ranges::stable_sort(names, {}, &std::string::size);
  if (names.size() > kMaxNamesShown) {
    names.resize(kMaxNamesShown);
    names.emplace_back("...");
  }
  return absl::NotFoundError(absl::StrCat(
      "The trial does not report the metric \"", metric,
      "\". It reports: ", names.empty() ? "nothing" : absl::StrJoin(names, ", "), ".", hint));
}

}  // namespace

absl::StatusOr<v1::Segment> ScoreResult(Database& db, const v1::StudySpec& spec, MetricNames& names,
                                        int64_t attempt, v1::Segment segment,
                                        const worker::v1::Result& result) {
  const trial::v1::Finish& finish = result.finish();
  if (const int64_t stop = finish.stopped_at_step(); stop != 0) {
    if (stop <= segment.start_step() || stop > segment.end_step()) {
      return Invalid("The trial stopped at step ", stop, ", which is outside its segment");
    }
    segment.set_end_step(stop);
    segment.set_stopped_early(stop < segment.total_steps());
  }
  if (result.checkpoints().empty() || result.checkpoints_size() != finish.candidates_size()) {
    return Invalid("The result needs one checkpoint for each candidate");
  }
  const int64_t step = segment.end_step();
  segment.clear_candidates();
  for (int i = 0; i < finish.candidates_size(); ++i) {
    const trial::v1::Candidate& reported = finish.candidates(i);
    const std::string prefix = i == 0 ? "" : reported.name() + "/";
    for (const auto& [name, value] : reported.metrics()) {
      LINEAL_RETURN_IF_ERROR(names.Admit(name));
      v1::Series point;
      point.set_name(prefix + name);
      point.set_first_step(step);
      point.add_values(value);
      db.AddPoints(attempt, point);
    }
    // It may also have been logged like any other point.
    const v1::Series score = ReadSeries(db.sql(), attempt, prefix + spec.metric(), step, step);
    if (score.values().empty()) return MissingMetric(db, prefix + spec.metric(), attempt);
    v1::Candidate& candidate = *segment.add_candidates();
    candidate.set_name(reported.name());
    candidate.set_score(score.values(0));
    candidate.set_checkpoint(result.checkpoints(i));
  }
  segment.set_state(v1::Segment::STATE_COMMITTED);
  *segment.mutable_execution() = finish.execution();
  return segment;
}

}  // namespace lineal
