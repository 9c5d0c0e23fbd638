#include "client/cli/views.h"

#include <cmath>
#include <iostream>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/table.h"
#include "common/study_state.h"
#include "common/text.h"
#include "common/timestamp.h"

namespace lineal {
namespace {

constexpr size_t kScheduleRowsShown = 20;

std::string BestText(const v1::Study& study) {
  return absl::StrCat(study.spec().metric(), " ", ShortText(study.best().score()), " (trial ",
                      study.best().trial(), ", step ", study.best().step(), ")");
}

}  // namespace

std::string Suggest(std::string_view arguments) {
  const std::string command = GetEnv("LINEAL_COMMAND");
  return absl::StrCat(command.empty() ? "lineal" : command, " ", arguments);
}

std::string Headline(const v1::Study& study) {
  std::string line = absl::StrCat(study.name(), ": ", StateName(study));
  if (study.planned_steps() > 0) {
    absl::StrAppendFormat(&line, ", %d%% of %d steps",
                          static_cast<int>(100.0 * study.trained_steps() / study.planned_steps()),
                          study.planned_steps());
  }
  const absl::Duration age =
      (study.has_end_time() ? ToTime(study.end_time()) : absl::Now()) - ToTime(study.create_time());
  const absl::Duration unit = age < absl::Seconds(1)    ? absl::Milliseconds(1)
                              : age < absl::Seconds(10) ? absl::Milliseconds(100)
                                                        : absl::Seconds(1);
  absl::StrAppend(&line, " after ", absl::FormatDuration(absl::Trunc(age, unit)));
  if (study.has_best()) absl::StrAppend(&line, ", best ", BestText(study));
  return line;
}

void PrintStudies(Format format, const std::vector<v1::Study>& studies) {
  const bool all = format != Format::kTable;
  std::vector<std::string> columns = {"study",  "state", "trained_steps", "planned_steps",
                                      "metric", "score", "created"};
  if (all)
    columns.insert(columns.end(),
                   {"baseline_score", "running_segments", "failed_attempts", "retrained_segments",
                    "unarchived_checkpoints", "reason", "notes"});
  Table table(std::cout, format, columns);
  for (const v1::Study& study : studies) {
    table.Text(study.name()).Text(StateName(study));
    table.Int(study.trained_steps()).Int(study.planned_steps()).Text(study.spec().metric());
    study.has_best() ? table.Number(study.best().score()) : table.Null();
    table.Text(absl::FormatTime("%FT%TZ", ToTime(study.create_time()), absl::UTCTimeZone()));
    if (!all) continue;
    study.has_baseline_score() ? table.Number(study.baseline_score()) : table.Null();
    table.Int(study.running_segments()).Int(study.failed_attempts());
    table.Int(study.retrained_segments()).Int(study.unarchived_checkpoints());
    table.Text(study.reason()).Text(absl::StrJoin(study.notes(), "\n"));
  }
  table.Finish();
}

void PrintTrials(std::ostream& out, Format format, const std::vector<v1::Trial>& trials) {
  Table table(out, format, {"trial", "state", "step", "score"});
  std::vector<std::string> names;
  if (!trials.empty()) names = SortedKeys(trials.front().params());
  for (const std::string& name : names) table.AddColumn(name, "param.");
  for (const v1::Trial& trial : trials) {
    table.Int(trial.id()).Text(StateName(trial)).Int(trial.step());
    trial.has_score() ? table.Number(trial.score()) : table.Null();
    table.Values(trial.params(), names);
  }
  table.Finish();
}

absl::StatusOr<size_t> PrintSchedule(const Api& api, v1::ReadHistoryRequest request, Format format,
                                     size_t max_rows) {
  request.set_lineage(true);
  request.set_segments_only(true);
  std::vector<std::string> names;
  std::vector<v1::ReadHistoryResponse> rows;
  LINEAL_RETURN_IF_ERROR(
      api.Read(&Api::Stub::ReadHistory, request, [&](const v1::ReadHistoryResponse& part) {
        if (!part.has_segment()) {
          names.assign(part.param_names().begin(), part.param_names().end());
        } else if (!rows.empty() && rows.back().segment().trial() == part.segment().trial() &&
                   Equal(rows.back().segment().params(), part.segment().params())) {
          rows.back().set_last_step(part.last_step());
        } else {
          rows.push_back(part);
        }
      }));
  const size_t skipped = rows.size() - std::min(rows.size(), max_rows);
  Table table(std::cout, format, {"first_step", "last_step", "trial"});
  for (const std::string& name : names) table.AddColumn(name, "param.");
  for (const v1::ReadHistoryResponse& row : std::span(rows).subspan(skipped)) {
    table.Int(row.first_step()).Int(row.last_step()).Int(row.segment().trial());
    table.Values(row.segment().params(), names);
  }
  table.Finish();
  return skipped;
}

absl::Status PrintDecisions(const Api& api, const v1::ReadDecisionsRequest& request,
                            Format format) {
  const bool all = format != Format::kTable;
  std::vector<std::string> columns = {"step", "trial", "action", "reason"};
  if (all) {
    columns.insert(columns.end(),
                   {"compared", "rank", "score", "donor", "donor_rank", "donor_score", "changes"});
  }
  Table table(std::cout, format, columns);
  const auto add = [&](const v1::Decision& decision) {
    const std::string& action = v1::Decision::Action_Name(decision.action());
    table.Int(decision.step()).Int(decision.trial());
    table.Text(absl::AsciiStrToLower(action.substr(sizeof "ACTION"))).Text(decision.reason());
    if (!all) return;
    const auto add_place = [&](int first, const v1::Decision::Place& place) {
      place.rank() > 0 ? table.Int(first).Int(place.rank()).Number(place.score())
                       : table.Null().Null().Null();
    };
    add_place(decision.compared(), decision.place());
    add_place(decision.donor().trial(), decision.donor());
    const auto add_change = [](std::string* out, const v1::Decision::Change& change) {
      absl::StrAppend(out, JsonString(change.name()), ":[", ToJson(change.old_value()), ",",
                      ToJson(change.new_value()), "]");
    };
    table.Json(absl::StrCat("{", absl::StrJoin(decision.changes(), ",", add_change), "}"));
  };
  LINEAL_RETURN_IF_ERROR(api.Read(&Api::Stub::ReadDecisions, request, add));
  table.Finish();
  return absl::OkStatus();
}

absl::Status PrintOutcome(const Api& api, const v1::Study& study) {
  const std::string& name = study.name();
  if (study.state() == v1::Study::STATE_CANCELLED) return Refused(name, " was cancelled.");
  if (study.state() == v1::Study::STATE_FAILED) {
    return Refused(name, " failed. ", PrintableLines(study.reason()),
                   "\n\nThe trials' output: ", Suggest("logs " + name));
  }
  if (!study.reason().empty()) std::cout << Printable(study.reason()) << "\n";
  std::cout << "\nBest: " << Printable(BestText(study))
            << (study.best().candidate() == "averaged" ? ", with averaged weights" : "") << "\n";
  if (study.has_baseline_score()) {
    std::cout << "The baseline's best was " << ShortText(study.baseline_score())
              << ", so the search gained "
              << ShortText(std::abs(study.best().score() - study.baseline_score())) << ".\n";
  }
  std::cout << "The winner's schedule:\n";
  auto request = About<v1::ReadHistoryRequest>(name);
  request.set_best(true);
  LINEAL_ASSIGN_OR_RETURN(const size_t skipped,
                          PrintSchedule(api, request, Format::kTable, kScheduleRowsShown));
  if (skipped > 0) std::cout << "(and " << skipped << " earlier rows)\n";
  std::cout << "\nTry next:\n";
  if (skipped > 0) std::cout << "  " << Suggest("schedule " + name) << "\n";
  std::cout << "  " << Suggest("dashboard " + name) << "\n";
  std::cout << "  " << Suggest("trials " + name) << "\n  "
            << Suggest("history " + name + " best --lineage") << "\n  "
            << Suggest("best " + name + " --output " + name + "-best") << "\n";
  return absl::OkStatus();
}

}  // namespace lineal
