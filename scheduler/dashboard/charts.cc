#include "scheduler/dashboard/charts.h"

#include <charconv>
#include <cmath>
#include <map>

#include "absl/strings/str_join.h"
#include "common/series.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/text.h"

namespace lineal {
namespace {

constexpr int kDigits = 6;
// The curves of an answer share these bytes, which leaves a chart room for the winner's curve.
constexpr int64_t kChartBytes = 950'000;
constexpr int64_t kNumberBytes = sizeof "-1.23456e-100";  // With its comma.
constexpr int64_t kCurveBytes = 100;                      // Without its stretches and its name.
constexpr int kMaxHistograms = 200;
constexpr int kMaxBins = 64;

void AppendNumber(std::string* out, double value) {
  if (!std::isfinite(value)) return void(out->append("null"));
  char text[32];
  out->append(text,
              std::to_chars(text, std::end(text), value, std::chars_format::general, kDigits).ptr);
}

double Mean(const Stretch& stretch) {
  if (stretch.count == 0) return NAN;
  // The sum of finite numbers may be infinite.
  return std::clamp(stretch.sum / stretch.count, stretch.lowest.value, stretch.highest.value);
}

char Flag(const Stretch& stretch) {
  if (stretch.nan.step != 0) return 'N';
  if (stretch.plus_infinity.step != 0) return '+';
  return stretch.minus_infinity.step != 0 ? '-' : '.';
}

std::string CurveJson(const v1::ReadHistoryRequest& history, const std::string& metric,
                      const std::vector<Stretch>& stretches) {
  std::string steps, means, lows, highs, flags;
  for (const Stretch& stretch : stretches) {
    if (!flags.empty()) {
      for (std::string* list : {&steps, &means, &lows, &highs}) list->push_back(',');
    }
    absl::StrAppend(&steps, stretch.first_step + (stretch.last_step - stretch.first_step) / 2);
    AppendNumber(&means, Mean(stretch));
    AppendNumber(&lows, stretch.count > 0 ? stretch.lowest.value : NAN);
    AppendNumber(&highs, stretch.count > 0 ? stretch.highest.value : NAN);
    flags.push_back(Flag(stretch));
  }
  return absl::StrCat(
      "{\"trial\":", history.best() ? "\"best\"" : absl::StrCat(history.trial()),
      ",\"metric\":", JsonString(metric), ",\"steps\":[", steps, "],\"mean\":[", means, "]",
      lows == highs ? "" : absl::StrCat(",\"low\":[", lows, "],\"high\":[", highs, "]"),
      ",\"flags\":\"", flags, "\"}");
}

// Whether a trial's own history jumps to other weights as this segment begins.
bool Jumps(const v1::ReadHistoryRequest& history, const v1::Segment& segment) {
  return !history.lineage() && segment.parent() != 0 && segment.parent_trial() != segment.trial() &&
         segment.start_step() + 1 >= history.first_step();
}

// How many of a request's steps its history has.
int64_t CountSteps(Sqlite& db, const StudyRecord& record, const v1::ReadHistoryRequest& history,
                   bool live) {
  int64_t last_step = record.study.best().step();
  if (!history.best()) {
    for (v1::Trial& trial : ReadTrials(db, record.id, history.trial(), 1)) {
      if (!live) RewindTrial(db, record.id, trial);
      last_step = trial.step();
    }
  }
  return std::max<int64_t>(std::min(last_step, history.last_step()) - history.first_step() + 1, 0);
}

// How many stretches each of a history's curves can have within `bytes`.
int64_t StretchesWithin(int64_t bytes, int64_t last_step, const v1::ReadHistoryResponse& header) {
  for (const std::string& name : header.metric_names()) {
    bytes -= kCurveBytes + std::ssize(JsonString(name));
  }
  const int64_t stretch_bytes = std::ssize(absl::StrCat(last_step, ",N")) + 3 * kNumberBytes;
  return bytes / stretch_bytes / std::max(header.metric_names_size(), 1);
}

absl::Status AppendCurves(Sqlite& db, v1::ReadHistoryRequest history, int64_t steps,
                          int64_t max_stretches, int64_t bytes, bool live,
                          std::vector<std::string>& curves) {
  history.set_last_step(history.first_step() + steps - 1);
  std::map<std::string, Downsampler> samplers;
  int64_t exploits = 0;
  int64_t cuts = 0;  // A stretch ends at an exploit, if there is room for that many more.
  const auto add = [&](const v1::ReadHistoryResponse& part) -> absl::Status {
    if (!part.has_segment()) {
      const int64_t room = StretchesWithin(bytes, history.last_step(), part);
      if (room < 1) return Invalid("These are too many curves for one chart.");
      if (exploits <= room / 2) cuts = exploits;
      for (const std::string& name : part.metric_names()) {
        samplers.try_emplace(name, history.first_step(), history.last_step(),
                             std::min(max_stretches, room - cuts) * Downsampler::kStretchPoints);
      }
    } else if (part.first_step() == part.segment().start_step() + 1 &&
               Jumps(history, part.segment()) && cuts-- > 0) {
      for (auto& [name, sampler] : samplers) sampler.Cut();
    }
    for (const v1::Series& series : part.series()) samplers.at(series.name()).Add(series);
    return absl::OkStatus();
  };
  const auto count = [&](const v1::Segment& segment) { exploits += Jumps(history, segment); };
  const absl::Status read = ReadHistory(db, history, live, add, count);
  for (const auto& [name, sampler] : samplers) {
    if (sampler.stretches().empty()) continue;
    curves.push_back(CurveJson(history, name, sampler.stretches()));
  }
  return absl::IsNotFound(read) ? absl::OkStatus() : read;
}

// Joins neighbouring bins, and leaves out a histogram whose edges and counts do not match.
void AppendHistogram(int64_t step, const v1::Histogram& histogram, std::vector<std::string>& to) {
  const int bins = histogram.counts_size();
  if (bins == 0 || histogram.edges_size() != bins + 1) return;
  const int stride = (bins + kMaxBins - 1) / kMaxBins;
  std::vector<double> edges, counts;
  for (int bin = 0; bin < bins; ++bin) {
    if (bin % stride == 0) {
      edges.push_back(histogram.edges(bin));
      counts.push_back(0);
    }
    counts.back() += histogram.counts(bin);
  }
  edges.push_back(histogram.edges(bins));
  to.push_back(absl::StrCat("{\"step\":", step, ",\"edges\":[",
                            absl::StrJoin(edges, ",", AppendNumber), "],\"counts\":[",
                            absl::StrJoin(counts, ",", AppendNumber), "]}"));
}

}  // namespace

absl::StatusOr<std::string> CurvesJson(Sqlite& db, const StudyRecord& record,
                                       const std::vector<v1::ReadHistoryRequest>& histories,
                                       int max_stretches, bool live) {
  std::vector<int64_t> lengths;
  double all_steps = 0;
  for (const v1::ReadHistoryRequest& history : histories) {
    if (history.best()) LINEAL_RETURN_IF_ERROR(BestAt(record.study, 0).status());
    all_steps += lengths.emplace_back(CountSteps(db, record, history, live));
  }
  std::vector<std::string> curves;
  for (size_t i = 0; i < histories.size(); ++i) {
    const double steps = lengths[i];
    if (steps == 0) continue;
    // Most of the bytes go by length, since a funnel has many short histories and few long ones.
    const double share = 0.25 / histories.size() + 0.75 * steps / all_steps;
    const int64_t stretches = std::ceil(max_stretches * steps /
                                        (histories[i].last_step() - histories[i].first_step() + 1));
    LINEAL_RETURN_IF_ERROR(
        AppendCurves(db, histories[i], lengths[i], stretches, share * kChartBytes, live, curves));
  }
  return absl::StrCat("[", absl::StrJoin(curves, ","), "]");
}

absl::StatusOr<std::string> HistogramsJson(Sqlite& db, v1::ReadHistoryRequest history, bool live) {
  history.set_max_points(kMaxHistograms * Downsampler::kStretchPoints);
  std::vector<std::string> histograms;
  const absl::Status read =
      ReadHistory(db, history, live, [&](const v1::ReadHistoryResponse& part) {
        for (const v1::Series& series : part.series()) {
          if (series.name() != history.metrics(0)) continue;
          for (int i = 0; i < series.histograms_size(); ++i) {
            AppendHistogram(StepAt(series, i), series.histograms(i), histograms);
          }
        }
        return absl::OkStatus();
      });
  if (!absl::IsNotFound(read)) LINEAL_RETURN_IF_ERROR(read);
  return absl::StrCat("[", absl::StrJoin(histograms, ","), "]");
}

}  // namespace lineal
