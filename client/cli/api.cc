#include "client/cli/api.h"

#include "absl/time/clock.h"

namespace lineal {
namespace {

// For a scheduler that has the folder's lock, but does not listen yet or any more.
constexpr absl::Duration kHandoverTimeout = absl::Seconds(30);
constexpr absl::Duration kHandoverPoll = absl::Milliseconds(10);

}  // namespace

absl::StatusOr<Api> Api::Open(const std::string& address, Fallback fallback) {
  const Home home = Home::FromEnvironment();
  const absl::Time deadline = absl::Now() + kHandoverTimeout;
  Api api;
  absl::StatusOr<Endpoint> endpoint;
  while (absl::IsUnavailable((endpoint = home.FindScheduler(address, Role::kSubmit)).status())) {
    if (fallback == Fallback::kFail) {
      if (!IsLocked(home.lock()) || absl::Now() > deadline) {
        return Refused(endpoint.status().message(),
                       ". Start `lineal scheduler` and `lineal worker`",
                       ", or use `lineal run`, which needs neither.");
      }
    } else if (auto started = fallback == Fallback::kReadOnly ? Scheduler::StartReadOnly(home)
                                                              : Scheduler::Start(home, {});
               !absl::IsAlreadyExists(started.status()) || absl::Now() > deadline) {
      LINEAL_ASSIGN_OR_RETURN(api.embedded_, std::move(started));
      endpoint = api.embedded_->endpoint(Role::kSubmit);
      break;
    }
    absl::SleepFor(kHandoverPoll);
  }
  LINEAL_ASSIGN_OR_RETURN(api.endpoint_, std::move(endpoint));
  LINEAL_ASSIGN_OR_RETURN(api.connection_, Connection::Open(api.endpoint_));
  api.stub_ = v1::StudyService::NewStub(api.connection_.channel);
  return api;
}

absl::StatusOr<v1::Study> Api::GetStudy(const std::string& name) const {
  return Call(&Stub::GetStudy, About<v1::GetStudyRequest>(name));
}

absl::StatusOr<std::vector<v1::Trial>> Api::ListTrials(const std::string& study) const {
  std::vector<v1::Trial> trials;
  auto request = About<v1::ListTrialsRequest>(study);
  do {
    LINEAL_ASSIGN_OR_RETURN(const auto page, Call(&Stub::ListTrials, request));
    trials.insert(trials.end(), page.trials().begin(), page.trials().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return trials;
}

}  // namespace lineal
