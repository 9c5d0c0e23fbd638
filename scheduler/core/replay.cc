#include "scheduler/core/replay.h"

#include "common/spec.h"
#include "common/status.h"
#include "common/study_state.h"
#include "storage/queries.h"

namespace lineal {

absl::StatusOr<v1::Study> PlanReplay(Sqlite& db, const v1::ReplayStudyRequest& request) {
  LINEAL_RETURN_IF_ERROR(CheckStudyName(request.name()));
  if (request.seed() < 0 || request.seed() >= int64_t{1} << 31) {
    return Invalid("seed: must be from 0 to 2^31 - 1");
  }
  LINEAL_ASSIGN_OR_RETURN(const StudyRecord source, FindStudy(db, request.study()));
  LINEAL_ASSIGN_OR_RETURN(const v1::Best best, BestAt(source.study, 0));
  v1::Study study;
  *study.mutable_code() = source.study.code();
  study.set_steps_per_epoch(source.study.steps_per_epoch());
  // The same passes give the same sums.
  study.set_max_micro_batch_size(source.study.max_micro_batch_size());
  study.set_max_eval_batch_size(source.study.max_eval_batch_size());
  v1::StudySpec& spec = *study.mutable_spec() = source.study.spec();
  spec.set_name(request.name());
  spec.set_algorithm("replay");
  spec.set_population(1);
  spec.clear_baseline();
  spec.clear_stop();

  v1::Schedule& schedule = *study.mutable_replay();
  schedule.set_study(request.study());
  for (int64_t id = best.segment(); id != 0;) {
    const v1::Segment segment = ReadSegment(db, id);
    schedule.set_seed(request.has_seed() ? request.seed() : segment.seed());
    v1::Schedule::Stage& stage = *schedule.add_stages();
    stage.set_end_step(segment.end_step());
    stage.set_total_steps(segment.total_steps());
    *stage.mutable_params() = segment.params();
    id = segment.parent();
  }
  std::reverse(schedule.mutable_stages()->pointer_begin(),
               schedule.mutable_stages()->pointer_end());
  return study;
}

}  // namespace lineal
