#include "tests/simulation/cluster.h"

#include "common/study_state.h"

namespace lineal::simulation {

Cluster::Cluster(int64_t seed, Trainer trainer) : world_(seed, trainer), head_(world_) {}

// Ends a worker, if there is one. Another takes its place after a while.
void Cluster::Replace(size_t index) {
  const bool same_machine = workers_[index] != nullptr && world_.Below(2) == 0;
  const std::string predecessor = same_machine ? workers_[index]->name() : "";
  workers_[index].reset();
  world_.After(world_.UpTo(absl::Seconds(2)), [this, index, predecessor] {
    const auto directory = [this](const std::string& name) -> WorkerNode* {
      for (const auto& worker : workers_) {
        if (worker != nullptr && worker->name() == name) return worker.get();
      }
      return nullptr;
    };
    workers_[index] =
        std::make_unique<WorkerNode>(world_, head_, directory, absl::StrCat("w", ++workers_made_),
                                     1 + world_.Below(2), predecessor);
  });
}

// A user's call, which is made again until it is answered.
void Cluster::Insist(const HeadNode::Task& task, const std::function<void()>& then) {
  const auto answered = std::make_shared<bool>();
  head_.Post(task, [answered, then] {
    *answered = true;
    then();
  });
  world_.After(absl::Milliseconds(500), [=, this] {
    if (!*answered) Insist(task, then);
  });
}

void Cluster::Damage(Disk& disk) {
  if (disk.empty() || damages_left_ == 0) return;
  --damages_left_;
  world_.any_damage = true;
  std::next(disk.begin(), world_.Below(std::ssize(disk)))->second = false;
}

void Cluster::Strike() {
  striking_ = world_.stormy;
  if (!striking_) return;
  world_.After(world_.UpTo(absl::Seconds(3)), [this] { Strike(); });
  const size_t index = world_.Below(std::ssize(workers_));
  WorkerNode* const worker = workers_[index].get();
  const absl::Duration period = world_.UpTo(absl::Seconds(10));
  if (worker == nullptr) return;
  switch (world_.Below(12)) {
    case 0:
      return head_.Crash();
    case 1:
    case 2:
      ++world_.tally["worker crashes"];
      return Replace(index);
    case 3:
      return worker->Leave();
    case 4:
      return worker->BreakConnection();
    case 5:
      ++world_.tally["partitions"];
      return worker->CutOff(period);
    case 6:
      ++world_.tally["partitions"];
      worker->hidden_until = world_.now() + period;
      return;
    case 7:
      return worker->FillDisk(period / 2);
    case 8:
      head_.full_until = world_.now() + period / 2;
      return;
    case 9:
      return Damage(worker->disk);
    case 10:
      return Damage(head_.archive);
    default:
      v1::PauseStudyRequest request;
      request.set_study("study");
      request.set_now(world_.Below(2) == 0);
      const auto resume = [this](Core& core) {
        const absl::StatusOr<StudyRecord> record = FindStudy(head_.db().sql(), "study");
        if (record.ok() && record->study.state() == v1::Study::STATE_PAUSED) {
          core.Resume("study", world_.now()).IgnoreError();
        }
      };
      Insist(
          [this, request](Core& core) { core.Pause(request, world_.now()).IgnoreError(); },
          [this, resume, period] { world_.After(period / 5, [this, resume] { Insist(resume); }); });
  }
}

void Cluster::RunFor(absl::Duration period, absl::FunctionRef<bool()> done) {
  for (const absl::Time end = world_.now() + period; world_.now() < end && !done();) {
    world_.Step();
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (workers_[i] != nullptr && workers_[i]->has_left()) Replace(i);
    }
  }
}

void Cluster::AddTwin(v1::StudySpec spec) {
  ++world_.tally["twin studies"];
  spec.set_name("twin");
  const int64_t fate = world_.Below(3);
  if (fate == 0) spec.mutable_stop()->set_wall_time("3s");
  const auto cut_short = [this, fate](Core& core) {
    v1::DeleteStudyRequest request;
    request.set_study("twin");
    request.set_force(true);
    if (fate == 1) core.Cancel("twin", world_.now()).IgnoreError();
    if (fate == 2) core.Delete(request, world_.now()).IgnoreError();
  };
  Insist([this, spec](Core& core) { core.Create(spec, {}, "", world_.now()).IgnoreError(); },
         [this, cut_short] {
           world_.After(world_.UpTo(absl::Seconds(10)), [this, cut_short] { Insist(cut_short); });
         });
}

v1::Study Cluster::RunToEnd(bool stormy) {
  world_.stormy = stormy;
  if (!striking_) Strike();
  v1::Study study = FindStudy(head_.db().sql(), "study")->study;
  const auto has_ended = [&] {
    if (head_.TakeChanged()) study = FindStudy(head_.db().sql(), "study")->study;
    return HasEnded(study);
  };
  RunFor(absl::Seconds(5 + world_.Below(40)), has_ended);
  world_.stormy = false;
  RunFor(absl::Minutes(15), has_ended);
  return study;
}

v1::Study Cluster::Run(const v1::StudySpec& spec,
                       const std::optional<v1::ExtendStudyRequest>& extension, bool stormy) {
  workers_.resize(stormy ? 1 + world_.Below(4) : 1);
  for (size_t i = 0; i < workers_.size(); ++i) Replace(i);
  const auto call = [this](const HeadNode::Task& task) {
    const auto answered = std::make_shared<bool>();
    Insist(task, [answered] { *answered = true; });
    RunFor(absl::Minutes(1), [&] { return *answered; });
  };
  call([this, spec](Core& core) { core.Create(spec, {}, "", world_.now()).IgnoreError(); });
  if (stormy && world_.Below(4) == 0) AddTwin(spec);
  damages_left_ = world_.Below(2) == 0 ? 0 : 3;
  v1::Study study = RunToEnd(stormy);
  if (extension && HasEnded(study)) {
    call([this, extension](Core& core) { core.Extend(*extension, world_.now()).IgnoreError(); });
    study = RunToEnd(stormy);
  }
  const auto is_clean = [&] {
    return head_.up() &&
           std::ranges::all_of(
               workers_,
               [](const auto& worker) { return worker == nullptr || worker->disk.empty(); }) &&
           std::ranges::all_of(ReadStudies(head_.db().sql(), 0, -1), HasEnded, &StudyRecord::study);
  };
  RunFor(absl::Minutes(15), is_clean);
  world_.Expect(is_clean(), "a worker keeps folders, or a study goes on, for ever");
  return study;
}

}  // namespace lineal::simulation
