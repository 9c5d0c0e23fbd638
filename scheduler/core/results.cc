#include "scheduler/core/results.h"

#include <cmath>
#include <tuple>

#include "absl/strings/str_join.h"
#include "common/series.h"
#include "common/spelling.h"
#include "common/status.h"
#include "scheduler/policy/ranking.h"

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

absl::StatusOr<v1::Segment> ScoreResult(Database& db, const v1::StudySpec& spec, int64_t attempt,
                                        v1::Segment segment, const worker::v1::Result& result) {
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
  for (int i = 0; i < finish.candidates_size(); ++i) {
    const trial::v1::Candidate& reported = finish.candidates(i);
    const std::string prefix = i == 0 ? "" : reported.name() + "/";
    for (const auto& [name, value] : reported.metrics()) {
      LINEAL_RETURN_IF_ERROR(CheckMetricName(name));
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

void EnterCandidates(const v1::Segment& segment, v1::Study& study) {
  const auto before = [&](const v1::Best& a, const v1::Best& b) {
    if (a.score() != b.score()) return Beats(study.spec(), a.score(), b.score());
    return std::tuple(a.step(), a.trial(), b.candidate()) <
           std::tuple(b.step(), b.trial(), a.candidate());
  };
  for (const v1::Candidate& candidate : segment.candidates()) {
    if (!std::isfinite(candidate.score())) continue;
    v1::Best entry;
    entry.set_trial(segment.trial());
    entry.set_step(segment.end_step());
    entry.set_score(candidate.score());
    entry.set_segment(segment.id());
    entry.set_candidate(candidate.name());
    entry.set_checkpoint(candidate.checkpoint());
    *entry.mutable_params() = segment.params();
    if (!study.has_best()) {
      *study.mutable_best() = std::move(entry);
      continue;
    }
    // Whichever loses moves down the list.
    if (before(entry, study.best())) entry.Swap(study.mutable_best());
    for (v1::Best& listed : *study.mutable_next_best()) {
      if (before(entry, listed)) entry.Swap(&listed);
    }
    if (study.next_best_size() < study.spec().keep_checkpoints()) {
      *study.add_next_best() = std::move(entry);
    }
  }
}

}  // namespace lineal
