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

namespace lineal {
namespace {

// Keeps a message under the 4 MiB that gRPC clients accept by default.
constexpr int64_t kMessagePoints = 200'000;
constexpr int64_t kHistogramWeight = 200;
constexpr size_t kBatchWindows = 64;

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

// Walks through a plan in stretches that each lie in one segment and fit in one message.
class Windows {
 public:
  explicit Windows(const Plan& plan) : plan_(plan) {}

  bool Next() {
    if (last_step_ > 0 && last_step_ == link().last_step) ++index_;
    if (index_ == plan_.links.size()) return false;
    first_step_ = std::max(last_step_ + 1, link().first_step);
    last_step_ = first_step_ + std::min(plan_.window_steps - 1, link().last_step - first_step_);
    return true;
  }

  const Link& link() const { return plan_.links[index_]; }

  // Its message, without points.
  v1::ReadHistoryResponse Empty() const {
    v1::ReadHistoryResponse window;
    *window.mutable_segment() = link().segment;
    window.set_first_step(first_step_);
    window.set_last_step(last_step_);
    return window;
  }

 private:
  const Plan& plan_;
  size_t index_ = 0;
  int64_t first_step_ = 0;
  int64_t last_step_ = 0;
};

// Short segments share a transaction, whose locks cost more than reading their points.
absl::Status ReadAllPoints(Sqlite& db, const Plan& plan, HistorySink sink) {
  std::vector<v1::ReadHistoryResponse> batch;
  int64_t batch_steps = 0;
  bool in_transaction = false;
  const auto flush = [&]() -> absl::Status {
    if (std::exchange(in_transaction, false)) db.Run("COMMIT");
    LINEAL_RETURN_IF_ERROR(db.status());
    batch_steps = 0;
    for (const auto& window : std::exchange(batch, {})) LINEAL_RETURN_IF_ERROR(sink(window));
    return absl::OkStatus();
  };
  absl::Status read;
  for (Windows windows(plan); windows.Next();) {
    const Link& link = windows.link();
    if (!std::exchange(in_transaction, true)) db.Run("BEGIN");
    if (db.Int("SELECT state != 'failed' FROM attempts WHERE id = ?", link.attempt) == 0) {
      if (link.segment.state() == v1::Segment::STATE_COMMITTED) {
        read = absl::AbortedError("The study was deleted while its history was read");
      }
      break;
    }
    v1::ReadHistoryResponse& window = batch.emplace_back(windows.Empty());
    for (const std::string& name : link.metrics) {
      v1::Series series =
          ReadSeries(db, link.attempt, name, window.first_step(), window.last_step());
      if (PointCount(series) > 0) *window.add_series() = std::move(series);
    }
    batch_steps += window.last_step() - window.first_step() + 1;
    if (batch_steps >= plan.window_steps || batch.size() == kBatchWindows) {
      LINEAL_RETURN_IF_ERROR(flush());
    }
  }
  LINEAL_RETURN_IF_ERROR(flush());
  return read;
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
  for (Windows windows(plan); windows.Next();) {
    v1::ReadHistoryResponse window = windows.Empty();
    for (auto& [picked, next] : picks) {
      v1::Series part;
      while (next < PointCount(picked) && StepAt(picked, next) <= window.last_step()) {
        AppendPoint(picked, next++, part);
      }
      if (PointCount(part) > 0) *window.add_series() = std::move(part);
    }
    LINEAL_RETURN_IF_ERROR(sink(window));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadHistory(Sqlite& db, const v1::ReadHistoryRequest& request, bool live,
                         HistorySink sink, SegmentPreview preview) {
  if (request.max_points() != 0 && request.max_points() < 3) {
    return Invalid("max_points must be at least 3");
  }
  if (request.first_step() < 0 || request.last_step() < 0 ||
      (request.last_step() > 0 && request.first_step() > request.last_step())) {
    return Invalid("The steps ", request.first_step(), " to ", request.last_step(),
                   " are not a range");
  }
  LINEAL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(db, request, live));
  for (const Link& link : plan.links) preview(link.segment);
  LINEAL_RETURN_IF_ERROR(sink(plan.header));
  return request.max_points() > 0 ? ReadSomePoints(db, plan, request.max_points(), sink)
                                  : ReadAllPoints(db, plan, sink);
}

}  // namespace lineal
