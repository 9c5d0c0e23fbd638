#include "scheduler/core/core.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "common/timestamp.h"
#include "google/protobuf/util/message_differencer.h"
#include "scheduler/core/outlook.h"
#include "scheduler/core/replay.h"

namespace lineal {

absl::Status Core::Load(const std::set<std::string>& archived, absl::Time now) {
  copies_.Load(archived);
  std::set<int64_t> unarchived;
  for (const Database::Hold& hold : db_.AllHolds()) {
    if (!archived.contains(hold.digest)) unarchived.insert(hold.study);
  }
  const StudyRun::Attempts under_way = fleet_.Load(now);
  for (StudyRecord& record : ReadStudies(db_.sql(), 0, -1)) {
    if (HasEnded(record.study) && !unarchived.contains(record.id)) continue;
    LINEAL_RETURN_IF_ERROR(Take(std::move(record), under_way, now));
  }
  fleet_.Reconcile();
  return db_.sql().status();
}

absl::Status Core::Take(StudyRecord record, const StudyRun::Attempts& under_way, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(
      auto run, StudyRun::Load(db_, copies_, effects_, std::move(record), under_way, now));
  const int64_t id = run->id();
  studies_[id] = std::move(run);
  return absl::OkStatus();
}

absl::StatusOr<StudyRun*> Core::Find(const std::string& name, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRecord record, FindStudy(db_.sql(), name));
  const int64_t id = record.id;
  if (!studies_.contains(id)) LINEAL_RETURN_IF_ERROR(Take(std::move(record), {}, now));
  // A study that has just ended has no attempt left when it is steered.
  StudyRun& run = *studies_.at(id);
  if (HasEnded(run.study())) RevokeAll(run, now);
  return &run;
}

absl::Status Core::Add(v1::Study study, const std::string& request_id, absl::Time now) {
  const std::string name = study.spec().name();
  if (const absl::StatusOr<StudyRecord> old = FindStudy(db_.sql(), name); old.ok()) {
    std::vector<std::string> changed = ChangedKeys(study.spec(), old->study.spec());
    if (study.code().digest() != old->study.code().digest()) changed.emplace_back("its code");
    if (!google::protobuf::util::MessageDifferencer::Equals(study.replay(), old->study.replay())) {
      changed.emplace_back("its schedule or seed");
    }
    if (changed.empty() && (request_id.empty() || request_id == old->request_id)) {
      return absl::OkStatus();
    }
    return absl::AlreadyExistsError(absl::StrCat("The study \"", name, "\" already exists",
                                                 changed.empty() ? "" : ", and differs in ",
                                                 absl::StrJoin(changed, ", "), "."));
  }
  study.set_name(name);
  study.set_state(v1::Study::STATE_RUNNING);
  *study.mutable_create_time() = ToTimestamp(now);
  db_.AddStudy(study, request_id);
  return Find(name, now).status();
}

absl::Status Core::Create(const v1::StudySpec& spec, const v1::Code& code,
                          const std::string& request_id, absl::Time now) {
  v1::Study study;
  *study.mutable_spec() = spec;
  *study.mutable_code() = code;
  if (!code.digest().empty()) copies_.AddToArchive(code.digest());
  return Add(std::move(study), request_id, now);
}

absl::Status Core::Replay(const v1::ReplayStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(v1::Study study, PlanReplay(db_.sql(), request));
  return Add(std::move(study), "", now);
}

void Core::RevokeAll(const StudyRun& run, absl::Time now) {
  const auto segments = run.running() | std::views::keys;
  fleet_.Revoke(run, {segments.begin(), segments.end()}, now);
}

absl::Status Core::Pause(const v1::PauseStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study(), now));
  LINEAL_RETURN_IF_ERROR(run->Pause());
  if (request.now()) RevokeAll(*run, now);
  return absl::OkStatus();
}

absl::Status Core::Resume(const std::string& study, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(study, now));
  return run->Resume();
}

absl::Status Core::Extend(const v1::ExtendStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study(), now));
  return run->Extend(request);
}

absl::Status Core::Cancel(const std::string& study, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(study, now));
  return run->Cancel(now);
}

absl::Status Core::Delete(const v1::DeleteStudyRequest& request, absl::Time now) {
  LINEAL_ASSIGN_OR_RETURN(StudyRun* const run, Find(request.study(), now));
  if (run->study().state() == v1::Study::STATE_RUNNING && !request.force()) {
    return Refused("The study is running. Pause or cancel it first, or force the deletion.");
  }
  RevokeAll(*run, now);
  const int64_t id = run->id();
  for (const Database::Hold& hold : db_.Holds(id)) copies_.Claim(hold.digest, {.kept = -1});
  effects_.log.push_back(absl::StrCat("The study ", request.study(), " is deleted."));
  db_.DeleteStudy(id);
  studies_.erase(id);
  effects_.changed = true;
  return absl::OkStatus();
}

v1::ListWorkersResponse Core::ListWorkers(absl::Time now) const {
  return DescribeWorkers(fleet_.workers(), studies_, now);
}

void Core::Review(StudyRun& run, absl::Time now) {
  run.Review(now);
  for (std::vector<int64_t> futile; !(futile = run.TakeFutile()).empty(); run.Review(now)) {
    fleet_.Revoke(run, futile, now);
  }
  run.WaitForRoom(LackOfRoom(run, fleet_.workers()));
}

Effects Core::Settle(absl::Time now) {
  fleet_.ExpireLeases(now);
  const std::set<std::string> changes = copies_.TakeChanges();
  for (const auto& [id, run] : studies_) {
    for (const std::string& digest : changes) run->Notice(digest);
    Review(*run, now);
  }
  fleet_.CloseIdleSlots();
  placer_.Place(studies_, fleet_.workers(), now);
  for (const auto& [id, run] : studies_) {
    if (run->study().state() == v1::Study::STATE_RUNNING) {
      run->SetReason(WaitingFor(*run, fleet_.workers()));
    }
    effects_.changed |= run->Flush();
  }
  std::erase_if(studies_, [](const auto& run) { return run.second->IsDone(); });
  fleet_.SendOrders(copies_.Settle());
  return std::exchange(effects_, {});
}

}  // namespace lineal
