#include "storage/history.h"

#include <limits>
#include <map>
#include <optional>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "common/series.h"
#include "common/spelling.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/text.h"

namespace lineal {
namespace {

// Keeps a message under the 4 MiB that gRPC clients accept by default.
constexpr int64_t kMessagePoints = 200'000;
constexpr int64_t kHistogramWeight = 200;

// A segment's part in a history.
struct Link {
  v1::Segment segment;
  int64_t attempt = 0;
  int64_t first_step = 0;
  int64_t last_step = 0;
  std::set<std::string> metrics;
};

struct Plan {
  std::vector<Link> links;
  v1::ReadHistoryResponse header;
  int64_t window_steps = std::numeric_limits<int64_t>::max();
};

// Nothing if the segment has no step in a history.
std::optional<Link> ReadLink(Sqlite& db, int64_t segment, bool live) {
  auto row = db.Query(
      "SELECT s.data, a.id, a.last_step FROM segments s JOIN attempts a ON a.segment = s.id "
      "WHERE s.id = ? AND a.last_step > 0 AND (a.state = 'committed' OR a.state = 'running' AND ?)",
      segment, live);
  if (!row.Next()) return std::nullopt;
  Link link{row.Parse<v1::Segment>(0), row.Int(1)};
  link.first_step = link.segment.start_step() + 1;
  link.last_step = row.Int(2);
  return link;
}

absl::StatusOr<std::vector<Link>> ReadChain(Sqlite& db, const StudyRecord& record,
                                            const v1::ReadHistoryRequest& request, bool live) {
  int trial = request.trial();
  std::vector<Link> links;  // From the newest.
  const auto add_committed = [&](int64_t segment) {
    std::optional<Link> link = ReadLink(db, segment, false);
    if (!link) return absl::DataLossError("A segment is missing from the database");
    links.push_back(*std::move(link));
    return absl::OkStatus();
  };
  if (request.best()) {
    LINEAL_ASSIGN_OR_RETURN(const v1::Best best, BestAt(record.study, 0));
    trial = best.trial();
    LINEAL_RETURN_IF_ERROR(add_committed(best.segment()));
  }
  LINEAL_RETURN_IF_ERROR(CheckTrial(db, record.id, trial));

  // Where a range was trained twice, the one that the trial went on from counts, or else the later.
  auto own = db.Query(
      "SELECT id, start_step FROM segments WHERE study = ? AND trial = ? "
      "ORDER BY start_step DESC, id DESC",
      record.id, trial);
  while ((links.empty() || !request.lineage()) && own.Next()) {
    const v1::Segment* next = links.empty() ? nullptr : &links.back().segment;
    if (next != nullptr && own.Int(1) >= next->start_step()) continue;
    if (next != nullptr && next->parent_trial() == trial) {
      LINEAL_RETURN_IF_ERROR(add_committed(next->parent()));
    } else if (std::optional<Link> link = ReadLink(db, own.Int(0), live)) {
      links.push_back(*std::move(link));
    }
  }
  while (request.lineage() && !links.empty() && links.back().segment.parent() != 0) {
    LINEAL_RETURN_IF_ERROR(add_committed(links.back().segment.parent()));
  }
  std::ranges::reverse(links);
  return links;
}

// The attempt's metrics that have this name, or that start with what comes before its "*".
// An attempt may have thousands, so they are looked up and not listed.
std::vector<SeriesInfo> FindSeries(Sqlite& db, int64_t attempt, const std::string& pattern) {
  const std::string_view first = absl::StripSuffix(pattern, "*");
  // No UTF-8 text has this byte.
  const std::string last = absl::StrCat(first, pattern.ends_with('*') ? "\xff" : "");
  std::vector<SeriesInfo> series;
  auto row = db.Query(
      "SELECT name, min(histograms) FROM chunks WHERE attempt = ? AND name BETWEEN ? AND ? "
      "GROUP BY name",
      attempt, first, last);
  while (row.Next()) series.push_back({row.Text(0), row.Int(1) != 0});
  return series;
}

absl::Status NoSuchMetric(Sqlite& db, const v1::StudySpec& spec, const Plan& plan,
                          const std::string& name) {
  std::set<std::string> known = {spec.metric()};
  for (const Link& link : plan.links) {
    for (const SeriesInfo& series : ListSeries(db, link.attempt)) known.insert(series.name);
  }
  return absl::NotFoundError(absl::StrCat("This history has no metric \"", name, "\".",
                                          DidYouMean(name, {known.begin(), known.end()})));
}

// Picks the metrics, and how many steps of them fit in a message.
absl::Status PlanMetrics(Sqlite& db, const v1::StudySpec& spec,
                         const v1::ReadHistoryRequest& request, Plan& plan) {
  std::map<std::string, int64_t> weights;
  for (Link& link : plan.links) {
    const auto pick = [&](const SeriesInfo& series) {
      link.metrics.insert(series.name);
      weights[series.name] = series.histograms ? kHistogramWeight : 1;
    };
    for (const std::string& pattern : request.metrics()) {
      std::ranges::for_each(FindSeries(db, link.attempt, pattern), pick);
    }
    if (!request.metrics().empty()) continue;
    for (const SeriesInfo& series : ListSeries(db, link.attempt)) {
      if (!series.histograms) pick(series);
    }
  }
  for (const std::string& name : request.metrics()) {
    if (!weights.contains(name) && name != spec.metric() && !name.ends_with('*') &&
        !plan.links.empty()) {
      return NoSuchMetric(db, spec, plan, name);
    }
  }
  int64_t total = 1;
  for (const auto& [name, weight] : weights) {
    plan.header.add_metric_names(name);
    total += weight;
  }
  plan.window_steps = kMessagePoints / total + 1;
  return absl::OkStatus();
}

absl::StatusOr<Plan> MakePlan(Sqlite& db, const v1::ReadHistoryRequest& request, bool live) {
  db.Run("BEGIN");
  const absl::Cleanup end = [&] { db.Run("COMMIT"); };
  Plan plan;
  LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, FindStudy(db, request.study()));
  LINEAL_ASSIGN_OR_RETURN(plan.links, ReadChain(db, record, request, live));
  if (!request.segments_only()) {
    LINEAL_RETURN_IF_ERROR(PlanMetrics(db, record.study.spec(), request, plan));
  }
  std::set<std::string> params;
  for (Link& link : plan.links) {
    for (const auto& param : link.segment.params()) params.insert(param.first);
    link.first_step = std::max(link.first_step, request.first_step());
    if (request.last_step() > 0) link.last_step = std::min(link.last_step, request.last_step());
  }
  std::erase_if(plan.links, [](const Link& link) { return link.first_step > link.last_step; });
  plan.header.mutable_param_names()->Assign(params.begin(), params.end());
  LINEAL_RETURN_IF_ERROR(db.status());
  return plan;
}

// Passes on each window of the plan, with the points that `fill` puts in. It stops at the first
// window that `fill` cannot give.
absl::Status ForEachWindow(
    const Plan& plan,
    absl::FunctionRef<absl::StatusOr<bool>(const Link&, v1::ReadHistoryResponse&)> fill,
    HistorySink sink) {
  v1::ReadHistoryResponse window;
  for (const Link& link : plan.links) {
    *window.mutable_segment() = link.segment;
    for (int64_t first = link.first_step; first <= link.last_step; first = window.last_step() + 1) {
      window.set_first_step(first);
      window.set_last_step(first + std::min(plan.window_steps - 1, link.last_step - first));
      window.clear_series();
      LINEAL_ASSIGN_OR_RETURN(const bool filled, fill(link, window));
      if (!filled) return absl::OkStatus();
      LINEAL_RETURN_IF_ERROR(sink(window));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadAllPoints(Sqlite& db, const Plan& plan, HistorySink sink) {
  const auto fill = [&](const Link& link, v1::ReadHistoryResponse& window) -> absl::StatusOr<bool> {
    db.Run("BEGIN");
    const bool counts =
        db.Int("SELECT state != 'failed' FROM attempts WHERE id = ?", link.attempt) != 0;
    for (const std::string& name : link.metrics) {
      v1::Series series =
          ReadSeries(db, link.attempt, name, window.first_step(), window.last_step());
      if (PointCount(series) > 0) *window.add_series() = std::move(series);
    }
    db.Run("COMMIT");
    LINEAL_RETURN_IF_ERROR(db.status());
    if (!counts && link.segment.state() == v1::Segment::STATE_COMMITTED) {
      return absl::AbortedError("The study was deleted while its history was read");
    }
    return counts;
  };
  return ForEachWindow(plan, fill, sink);
}

absl::Status ReadSomePoints(Sqlite& db, const Plan& plan, int max_points, HistorySink sink) {
  std::map<std::string, Downsampler> samplers;
  LINEAL_RETURN_IF_ERROR(ReadAllPoints(db, plan, [&](const v1::ReadHistoryResponse& window) {
    for (const v1::Series& series : window.series()) {
      samplers
          .try_emplace(series.name(), plan.links.front().first_step, plan.links.back().last_step,
                       max_points)
          .first->second.Add(series);
    }
    return absl::OkStatus();
  }));
  std::vector<std::pair<v1::Series, int>> picks;  // Each with the next point to send.
  picks.reserve(samplers.size());
  for (auto& [name, sampler] : samplers) picks.emplace_back(sampler.Finish(), 0);
  const auto fill = [&](const Link&, v1::ReadHistoryResponse& window) -> absl::StatusOr<bool> {
    for (auto& [picked, next] : picks) {
      v1::Series part;
      while (next < PointCount(picked) && StepAt(picked, next) <= window.last_step()) {
        AppendPoint(picked, next++, part);
      }
      if (PointCount(part) > 0) *window.add_series() = std::move(part);
    }
    return true;
  };
  return ForEachWindow(plan, fill, sink);
}

}  // namespace

void RewindTrial(Sqlite& db, int64_t study, v1::Trial& trial) {
  if (trial.state() != v1::Trial::STATE_RUNNING) return;
  trial.set_state(v1::Trial::STATE_PENDING);
  trial.set_step(LastCommittedStep(db, study, trial.id()));
}

std::vector<v1::Segment> ReadSegments(Sqlite& db, int64_t study) {
  std::vector<v1::Segment> segments;
  auto row = db.Query("SELECT data FROM segments WHERE study = ? ORDER BY id", study);
  while (row.Next()) segments.push_back(row.Parse<v1::Segment>(0));
  return segments;
}

absl::StatusOr<v1::Segment> FindSegment(Sqlite& db, int64_t study, int64_t id) {
  auto row = db.Query("SELECT data FROM segments WHERE study = ? AND id = ?", study, id);
  if (row.Next()) return row.Parse<v1::Segment>(0);
  return absl::NotFoundError(absl::StrCat("The study has no segment ", id, "."));
}

std::pair<std::string, bool> ReadSegmentLog(Sqlite& db, int64_t segment, size_t max_bytes) {
  std::string text;
  auto row = db.Query("SELECT text FROM logs WHERE segment = ? ORDER BY id DESC", segment);
  while (text.size() <= max_bytes && row.Next()) text.insert(0, row.Text(0));
  return {Tail(text, max_bytes), text.size() <= max_bytes};
}

std::vector<SeriesInfo> ListMetrics(Sqlite& db, int64_t study) {
  std::vector<SeriesInfo> metrics;
  auto row = db.Query(
      "SELECT DISTINCT c.name, c.histograms FROM segments s JOIN attempts a ON a.segment = s.id "
      "JOIN chunks c ON c.attempt = a.id WHERE s.study = ? ORDER BY c.name",
      study);
  while (row.Next()) metrics.push_back({row.Text(0), row.Int(1) != 0});
  return metrics;
}

absl::Status CheckTrial(Sqlite& db, int64_t study, int trial) {
  const int64_t last = db.Int("SELECT max(id) FROM trials WHERE study = ?", study);
  LINEAL_RETURN_IF_ERROR(db.status());
  if (trial >= 0 && trial <= last) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("There is no trial ", trial, ". The trials are 0 to ", last, "."));
}

absl::Status ReadHistory(Sqlite& db, const v1::ReadHistoryRequest& request, bool live,
                         HistorySink sink) {
  if (request.max_points() != 0 && request.max_points() < 3) {
    return Invalid("max_points must be at least 3");
  }
  if (request.first_step() < 0 || request.last_step() < 0 ||
      (request.last_step() > 0 && request.first_step() > request.last_step())) {
    return Invalid("The steps ", request.first_step(), " to ", request.last_step(),
                   " are not a range");
  }
  LINEAL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(db, request, live));
  LINEAL_RETURN_IF_ERROR(sink(plan.header));
  return request.max_points() > 0 ? ReadSomePoints(db, plan, request.max_points(), sink)
                                  : ReadAllPoints(db, plan, sink);
}

}  // namespace lineal
