// Studies, trials and schedules as tables and lines.
#ifndef LINEAL_CLIENT_CLI_VIEWS_H_
#define LINEAL_CLIENT_CLI_VIEWS_H_

#include <ostream>
#include <string>
#include <vector>

#include "client/cli/api.h"
#include "client/cli/commands.h"

namespace lineal {

// "demo: running, 40% of 16000 steps in 12s, best val_loss 0.3 (trial 2, step 800)".
std::string Headline(const v1::Study& study);

// For people, the columns that are long are left out.
void PrintStudies(Format format, const std::vector<v1::Study>& studies);

void PrintTrials(std::ostream& out, Format format, const std::vector<v1::Trial>& trials);

// A row for each stretch of a lineage with the same trial and hyperparameters. Beyond `max_rows`,
// the first ones are left out, and counted in the result.
absl::StatusOr<size_t> PrintSchedule(const Api& api, v1::ReadHistoryRequest request, Format format,
                                     size_t max_rows = SIZE_MAX);

// For people, only the reason in words; otherwise its parts as well.
absl::Status PrintDecisions(const Api& api, const v1::ReadDecisionsRequest& request, Format format);

// For a study that has ended: its winner, the schedule and what to try next. The error says why it
// did not finish.
absl::Status PrintOutcome(const Api& api, const v1::Study& study);

// A command as the user would have to type it.
std::string Suggest(std::string_view arguments);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_VIEWS_H_
