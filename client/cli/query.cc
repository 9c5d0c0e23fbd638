// The commands that read studies, trials, histories and logs.
#include <iostream>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/history_table.h"
#include "client/cli/pytorch_schedule.h"
#include "client/cli/views.h"
#include "common/study_state.h"

namespace lineal {
namespace {

absl::StatusOr<Api> OpenForQueries(const Arguments& arguments) {
  return Api::Open(arguments.scheduler, Api::Fallback::kReadOnly);
}

absl::StatusOr<v1::ReadHistoryRequest> HistoryOf(const Arguments& arguments) {
  auto request = About<v1::ReadHistoryRequest>(arguments.study);
  if (int trial; absl::SimpleAtoi(arguments.trial, &trial)) {
    request.set_trial(trial);
  } else if (arguments.trial == "best" || arguments.trial.empty()) {
    request.set_best(true);
  } else {
    return Invalid("A trial is a number or \"best\", not \"", arguments.trial, "\".");
  }
  return request;
}

// For all trials, or for the one that the arguments name.
template <typename Request>
absl::StatusOr<Request> AboutTrials(const Arguments& arguments) {
  auto request = About<Request>(arguments.study);
  if (int trial; absl::SimpleAtoi(arguments.trial, &trial)) {
    request.set_trial(trial);
  } else if (!arguments.trial.empty()) {
    return Invalid("A trial is a number, not \"", arguments.trial, "\".");
  }
  return request;
}

}  // namespace

absl::Status ListCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  std::vector<v1::Study> studies;
  v1::ListStudiesRequest request;
  do {
    LINEAL_ASSIGN_OR_RETURN(const auto page, api.Call(&Api::Stub::ListStudies, request));
    studies.insert(studies.end(), page.studies().begin(), page.studies().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  PrintStudies(arguments.format, studies);
  return absl::OkStatus();
}

absl::Status StatusCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  LINEAL_ASSIGN_OR_RETURN(const v1::Study study, api.GetStudy(arguments.study));
  if (arguments.format != Format::kTable) {
    PrintStudies(arguments.format, {study});
    return absl::OkStatus();
  }
  std::vector<std::string> parts = {Headline(study), study.reason()};
  for (const std::string& note : study.notes()) parts.push_back("Note: " + note);
  if (study.failed_attempts() > 0 && study.state() != v1::Study::STATE_FAILED) {
    parts.push_back(absl::StrCat("Failed attempts: ", study.failed_attempts(),
                                 ". The last: ", study.last_failure().message()));
  }
  if (study.retrained_segments() > 0) {
    parts.push_back(absl::StrCat("Segments trained again because their checkpoints were lost: ",
                                 study.retrained_segments()));
  }
  for (const std::string& part : parts) {
    if (!part.empty()) std::cout << PrintableLines(part) << "\n";
  }
  return absl::OkStatus();
}

absl::Status TrialsCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  LINEAL_ASSIGN_OR_RETURN(const auto trials, api.ListTrials(arguments.study));
  PrintTrials(std::cout, arguments.format, trials);
  return absl::OkStatus();
}

absl::Status WorkersCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const Api api, Api::Open(arguments.scheduler, Api::Fallback::kFail));
  LINEAL_ASSIGN_OR_RETURN(const auto listed,
                          api.Call(&Api::Stub::ListWorkers, v1::ListWorkersRequest()));
  Table table(std::cout, arguments.format,
              {"worker", "cpus", "gpus", "study", "trial", "step", "end_step", "trouble"});
  for (const v1::Worker& worker : listed.workers()) {
    const auto row = [&]() -> Table& {
      return table.Text(worker.name()).Int(worker.cpus()).Int(worker.gpus());
    };
    const auto end = [&](Table& cells) {
      worker.trouble().empty() ? cells.Null() : cells.Text(worker.trouble());
    };
    if (worker.slots().empty()) end(row().Null().Null().Null().Null());
    for (const v1::Worker::Slot& slot : worker.slots()) {
      if (slot.tasks().empty()) end(row().Text(slot.study()).Null().Null().Null());
      for (const v1::Worker::Task& task : slot.tasks()) {
        end(row().Text(slot.study()).Int(task.trial()).Int(task.step()).Int(task.end_step()));
      }
    }
  }
  table.Finish();
  return absl::OkStatus();
}

absl::Status DecisionsCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const auto request, AboutTrials<v1::ReadDecisionsRequest>(arguments));
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  return PrintDecisions(api, request, arguments.format);
}

absl::Status LogsCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(auto request, AboutTrials<v1::ReadLogsRequest>(arguments));
  request.set_follow(arguments.follow);
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  return api.Read(&Api::Stub::ReadLogs, request, [&](const v1::LogEntry& entry) {
    const std::string prefix = request.has_trial() ? "" : absl::StrCat("[", entry.trial(), "] ");
    const std::string text = PrintableLines(absl::StripSuffix(entry.text(), "\n"));
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      std::cout << prefix << line << "\n";
    }
    if (arguments.follow) std::cout.flush();
  });
}

absl::Status ScheduleCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(const v1::ReadHistoryRequest request, HistoryOf(arguments));
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  if (!arguments.output.empty()) {
    return WritePytorchSchedule(api, request, arguments.output, arguments.force);
  }
  return PrintSchedule(api, request, arguments.format).status();
}

absl::Status HistoryCommand(const Arguments& arguments) {
  LINEAL_ASSIGN_OR_RETURN(v1::ReadHistoryRequest request, HistoryOf(arguments));
  request.set_lineage(arguments.lineage);
  request.mutable_metrics()->Assign(arguments.metrics.begin(), arguments.metrics.end());
  request.set_first_step(arguments.first_step);
  request.set_last_step(arguments.last_step);
  request.set_max_points(arguments.max_points);
  LINEAL_ASSIGN_OR_RETURN(const Api api, OpenForQueries(arguments));
  std::optional<HistoryTable> table;
  LINEAL_RETURN_IF_ERROR(
      api.Read(&Api::Stub::ReadHistory, request, [&](const v1::ReadHistoryResponse& part) {
        table ? table->Add(part) : void(table.emplace(std::cout, arguments.format, request, part));
      }));
  if (table) table->Finish();
  return absl::OkStatus();
}

}  // namespace lineal
