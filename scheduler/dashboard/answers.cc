#include "scheduler/dashboard/answers.h"

#include <cmath>
#include <limits>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/message_json.h"
#include "common/params.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/text.h"
#include "scheduler/dashboard/charts.h"

namespace lineal {
namespace {

constexpr int64_t kMaxStep = int64_t{1} << 43;
constexpr int kMaxStretches = 2000;
constexpr size_t kMaxLogBytes = 200'000;

using Json = absl::StatusOr<std::string>;

template <typename Items, typename Render>
std::string List(const Items& items, Render render) {
  const auto append = [&](std::string* out, const auto& item) { out->append(render(item)); };
  return absl::StrCat("[", absl::StrJoin(items, ",", append), "]");
}

std::string ParamsJson(const Params& params) {
  const auto append = [&](std::string* out, const std::string& name) {
    const v1::Scalar& value = params.at(name);
    absl::StrAppend(out, JsonString(name), ":",
                    value.has_json() ? JsonString(value.json()) : ToJson(value));
  };
  return absl::StrCat("{", absl::StrJoin(SortedKeys(params), ",", append), "}");
}

std::string ScoreJson(double score) {
  return std::isfinite(score) ? ExactText(score) : JsonString(ExactText(score));
}

// One request. Each public method is the answer of that name.
class Reader {
 public:
  Reader(const DashboardSource& source, const QueryString& query, Sqlite& db)
      : source_(source), query_(query), db_(db), live_(IsLocked(source.home.lock())) {}

  Json Studies() {
    const auto render = [](const StudyRecord& record) { return StudyJson(record.study); };
    return absl::StrCat("{\"live\":", LiveJson(),
                        ",\"studies\":", List(ReadStudies(db_, 0, -1), render), "}");
  }

  Json Study() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    const auto render = [&](v1::Trial trial) {
      if (!live_) RewindTrial(db_, record.id, trial);
      return absl::StrCat("{\"id\":", trial.id(), ",\"state\":\"", StateName(trial),
                          "\",\"step\":", trial.step(),
                          ",\"score\":", trial.has_score() ? ScoreJson(trial.score()) : "null",
                          ",\"params\":", ParamsJson(trial.params()),
                          ",\"reason\":", JsonString(trial.reason()), "}");
    };
    return absl::StrCat("{\"live\":", LiveJson(), ",\"study\":", StudyJson(record.study),
                        ",\"trials\":", List(ReadTrials(db_, record.id, 0, -1), render), "}");
  }

  // Short rows, with the hyperparameters only where they differ from the parent's.
  Json Segments() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    const std::vector<v1::Segment> segments = ReadSegments(db_, record.id);
    std::map<int64_t, const Params*> params;
    return List(segments, [&](const v1::Segment& segment) {
      params[segment.id()] = &segment.params();
      const auto parent = params.find(segment.parent());
      const bool inherits = parent != params.end() && Equal(*parent->second, segment.params());
      const auto score = [](const v1::Candidate& candidate) {
        return ScoreJson(candidate.score());
      };
      return absl::StrCat("[", segment.id(), ",", segment.trial(), ",", segment.parent(), ",\"",
                          StateName(segment), "\",", segment.start_step(), ",", segment.end_step(),
                          ",", List(segment.candidates(), score),
                          inherits ? "" : "," + ParamsJson(segment.params()), "]");
    });
  }

  Json Segment() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    LINEAL_ASSIGN_OR_RETURN(const int64_t id, Number("id", std::numeric_limits<int64_t>::max()));
    LINEAL_ASSIGN_OR_RETURN(const v1::Segment segment, FindSegment(db_, record.id, id));
    const auto [log, whole] = ReadSegmentLog(db_, id, kMaxLogBytes);
    return absl::StrCat("{\"segment\":", MessageJson(segment), ",\"log\":", JsonString(log),
                        ",\"log_is_whole\":", whole ? "true" : "false", "}");
  }

  Json Metrics() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    std::vector<std::string> numbers, histograms;
    for (SeriesInfo& metric : ListMetrics(db_, record.id)) {
      (metric.histograms ? histograms : numbers).push_back(std::move(metric.name));
    }
    return absl::StrCat("{\"numbers\":", List(numbers, JsonString),
                        ",\"histograms\":", List(histograms, JsonString), "}");
  }

  Json Curves() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    LINEAL_ASSIGN_OR_RETURN(const auto histories, Histories(record));
    LINEAL_ASSIGN_OR_RETURN(const int64_t stretches, Number("stretches", kMaxStretches));
    return CurvesJson(db_, record, histories, stretches, live_);
  }

  Json Histograms() {
    LINEAL_ASSIGN_OR_RETURN(const StudyRecord record, NamedStudy());
    LINEAL_ASSIGN_OR_RETURN(const auto histories, Histories(record));
    if (histories.size() != 1) return Invalid("Histograms are of one trial.");
    return HistogramsJson(db_, histories.front(), live_);
  }

  Json Workers() {
    LINEAL_ASSIGN_OR_RETURN(const auto listed,
                            live_ ? source_.list_workers() : v1::ListWorkersResponse());
    return absl::StrCat("{\"live\":", LiveJson(),
                        ",\"workers\":", List(listed.workers(), MessageJson), "}");
  }

 private:
  std::string_view LiveJson() const { return live_ ? "true" : "false"; }

  std::string Text(const std::string& key) const {
    const auto found = query_.find(key);
    return found == query_.end() ? "" : ToUtf8(found->second);
  }

  absl::StatusOr<int64_t> Number(const std::string& key, int64_t max) const {
    if (int64_t value; absl::SimpleAtoi(Text(key), &value) && value >= 1 && value <= max) {
      return value;
    }
    return Invalid("`", key, "` must be a whole number from 1 to ", max, ".");
  }

  absl::StatusOr<StudyRecord> NamedStudy() { return FindStudy(db_, Text("study")); }

  // A link gets passed around, and the job's environment and command may hold passwords.
  static std::string StudyJson(v1::Study study) {
    study.mutable_spec()->clear_env();
    study.mutable_spec()->clear_command();
    study.clear_code();
    study.clear_next_best();
    study.clear_replay();
    return MessageJson(study);
  }

  absl::StatusOr<std::vector<v1::ReadHistoryRequest>> Histories(const StudyRecord& record) {
    LINEAL_ASSIGN_OR_RETURN(const int64_t first_step, Number("from", kMaxStep));
    LINEAL_ASSIGN_OR_RETURN(const int64_t last_step, Number("to", kMaxStep));
    if (first_step > last_step) {
      return Invalid("The steps ", first_step, " to ", last_step, " are not a range");
    }
    std::vector<v1::ReadHistoryRequest> histories;
    for (const std::string_view name : absl::StrSplit(Text("trials"), ',', absl::SkipEmpty())) {
      v1::ReadHistoryRequest& history = histories.emplace_back();
      history.set_study(record.study.name());
      history.add_metrics(Text("metric"));
      history.set_first_step(first_step);
      history.set_last_step(last_step);
      history.set_best(name == "best");
      history.set_lineage(history.best() || Text("lineage") == "1");
      if (history.best()) continue;
      int trial;
      if (!absl::SimpleAtoi(name, &trial)) {
        return Invalid("A trial is a number or \"best\", not \"", name, "\".");
      }
      LINEAL_RETURN_IF_ERROR(CheckTrial(db_, record.id, trial));
      history.set_trial(trial);
    }
    return histories;
  }

  const DashboardSource& source_;
  const QueryString& query_;
  Sqlite& db_;
  const bool live_;
};

constexpr std::pair<std::string_view, Json (Reader::*)()> kAnswers[] = {
    {"studies", &Reader::Studies},       {"study", &Reader::Study},
    {"segments", &Reader::Segments},     {"segment", &Reader::Segment},
    {"metrics", &Reader::Metrics},       {"curves", &Reader::Curves},
    {"histograms", &Reader::Histograms}, {"workers", &Reader::Workers},
};

}  // namespace

Json Answer(const DashboardSource& source, const std::string& path, const QueryString& query) {
  if (path == kMetricsPath) return source.monitor->Metrics(source);
  if (path == kHealthPath) {
    if (source.monitor->IsHealthy(source)) return "ok\n";
    return absl::UnavailableError("No scheduler answers.");
  }
  for (const auto& [name, answer] : kAnswers) {
    if (path != absl::StrCat("/api/", name)) continue;
    LINEAL_ASSIGN_OR_RETURN(const auto db, OpenForReading(source.home.database()));
    Reader reader(source, query, *db);
    Json json = (reader.*answer)();
    LINEAL_RETURN_IF_ERROR(db->status());
    return json;
  }
  return absl::NotFoundError("There is no such page.");
}

}  // namespace lineal
