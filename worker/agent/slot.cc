#include "worker/agent/slot.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cmath>
#include <csignal>
#include <cstring>

#include "common/failure.h"
#include "common/spec.h"
#include "common/status.h"
#include "worker/agent/disk_watch.h"
#include "worker/agent/machine.h"

namespace lineal {
namespace {

using v1::Failure;

// For the code after a script's loop, and for a failed one to print its traceback.
constexpr absl::Duration kExitGrace = absl::Seconds(10);
constexpr absl::Duration kFailureGrace = absl::Seconds(2);
// Slurm signals the trials before their worker, which has to know that it is being ended.
constexpr absl::Duration kSignalDelay = absl::Milliseconds(500);
constexpr size_t kMaxMessageBytes = 8000;

Failure FromStatus(const absl::Status& status, Failure::Phase phase, std::string_view doing) {
  return MakeFailure(Failure::KIND_ERROR, phase, absl::StrCat(doing, ": ", status.message()));
}

Failure Closed() { return Lost("The slot was closed"); }

Failure Misuse(Failure::Phase phase, std::string_view message) {
  return MakeFailure(Failure::KIND_INVALID_JOB, phase, message);
}

Failure ExplainExit(TrialProcess& process, Failure::Phase phase) {
  const int code = *process.exit_code();
  std::string cause = absl::StrCat("The process exited with status ", code, ".");
  if (code == 128 + SIGKILL) {
    cause = "The process was killed by SIGKILL, as when the system runs out of memory.";
  } else if (code > 128 && code < 128 + SIGRTMIN) {
    cause = absl::StrCat("The process was ended by a signal: ", strsignal(code - 128), ".");
  } else if (code == 0 && phase == Failure::PHASE_START) {
    cause =
        "The process exited without asking for a segment. A script trains through "
        "lineal.segments() or one of the adapters.";
  } else if (code == 0) {
    cause = "The process exited without finishing its segment.";
  }
  if (const std::string recent = process.output().Recent(); !recent.empty()) {
    absl::StrAppend(&cause, " Its last output:\n", recent);
  }
  return MakeFailure(code == 128 + SIGKILL ? Failure::KIND_KILLED : Failure::KIND_ERROR, phase,
                     cause);
}

// Puts "raw" first, and returns whether the candidates are ones that there are folders for.
bool OrderCandidates(trial::v1::Finish& finish, size_t folders) {
  auto& candidates = *finish.mutable_candidates();
  if (candidates.size() == 2 && candidates[1].name() == "raw") candidates.SwapElements(0, 1);
  return !candidates.empty() && std::cmp_less_equal(candidates.size(), folders) &&
         candidates[0].name() == "raw" &&
         (candidates.size() == 1 || candidates[1].name() == "averaged");
}

}  // namespace

Slot::Slot(Setup setup, FolderCache& cache)
    : setup_(std::move(setup)),
      cache_(cache),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this] { Run(); }) {}

Slot::~Slot() { Close(); }

void Slot::Update(const worker::v1::Slot& orders) {
  if (orders.attempts().empty()) return;
  const absl::MutexLock lock(mutex_);
  new_orders_ = orders;
  eventfd_write(wake_.get(), 1);
}

void Slot::Wake() { eventfd_write(wake_.get(), 1); }

void Slot::Close() {
  const absl::MutexLock lock(mutex_);
  closed_ = true;
  eventfd_write(wake_.get(), 1);
}

bool Slot::Refresh() {
  const absl::MutexLock lock(mutex_);
  if (closed_) return false;  // `wake_` stays readable.
  eventfd_t count;
  eventfd_read(wake_.get(), &count);
  if (new_orders_) orders_ = *std::exchange(new_orders_, std::nullopt);
  return true;
}

void Slot::WaitForOrders() {
  if (warm_.process != nullptr) warm_.process->Idle(wake_);
  pollfd wake = {wake_.get(), POLLIN, 0};
  poll(&wake, 1, -1);
}

worker::v1::Event Slot::NewEvent() const {
  worker::v1::Event event;
  event.set_attempt(orders_.attempts(0).id());
  return event;
}

void Slot::Log(std::string lines) {
  worker::v1::Event event;
  event.mutable_output()->set_study_id(setup_.job.study_id());
  event.mutable_output()->set_trial(segment().trial());
  event.mutable_output()->set_text(std::move(lines));
  Deliver(std::move(event));
}

void Slot::Run() {
  for (const std::shared_future<void>& predecessor : setup_.predecessors) predecessor.wait();
  for (int64_t served = 0; Refresh();) {
    if (orders_.attempts().empty() || orders_.attempts(0).id() == served) {
      WaitForOrders();
      continue;
    }
    served = orders_.attempts(0).id();
    if (Outcome failure = Serve()) {
      warm_ = {};
      worker::v1::Event event = NewEvent();
      *event.mutable_failure() = Excuse(*std::move(failure));
      Deliver(std::move(event));
    }
  }
  StopProcess();
  vacate_.set_value();
  publisher_ = {};
  RemoveAll(setup_.folder);
  setup_.on_end();
  done_ = true;
}

Slot::Outcome Slot::Serve() {
  if (warm_.process != nullptr) {
    warm_.process->output().StartSegment();
    warm_.process->ResetSilence();
  }
  do {
    if (warm_.process == nullptr) {
      if (Outcome failure = StartProcess()) return failure;
    }
    if (Outcome failure = AwaitReady()) {
      // Between segments, an exit loses nothing. A script may even serve just one.
      const bool between = !warm_.last_segments.empty() && warm_.process->exit_code() &&
                           failure->kind() != Failure::KIND_INVALID_JOB;
      if (!between) return failure;
      warm_ = {};
    } else if (!ProcessFits()) {
      StopProcess();
    }
  } while (warm_.process == nullptr);
  return Train();
}

CachedRef Slot::AwaitFolder(const std::string& digest) {
  for (; Refresh(); WaitForOrders()) {
    CachedRef folder = cache_.Find(digest);
    if (folder == nullptr) continue;
    if (!absl::IsDataLoss(folder->Verify())) return folder;
    setup_.discard(folder);
    Wake();  // A good copy may be there already.
  }
  return nullptr;
}

Failure Slot::Excuse(Failure failure) const {
  const bool may_be_disk = failure.kind() == Failure::KIND_ERROR;
  if (!may_be_disk || !DiskWatch::Explains(failure.message(), FreeBytes(cache_.store().root()))) {
    return failure;
  }
  setup_.on_full_disk(failure.message());
  failure.set_kind(Failure::KIND_LOST);
  return failure;
}

Slot::Outcome Slot::StartProcess() {
  const std::string& snapshot = setup_.job.code().digest();
  const std::string& source = setup_.job.code().source_dir();
  const bool in_place = snapshot.empty() && !source.empty();
  const fs::path code = in_place ? fs::path(source) : setup_.folder / "code";
  if (std::error_code ignored; !fs::exists(code, ignored)) {
    if (in_place) return Misuse(Failure::PHASE_START, "The worker has no folder " + source);
    const CachedRef files = snapshot.empty() ? nullptr : AwaitFolder(snapshot);
    if (!snapshot.empty() && files == nullptr) return Closed();
    const absl::Status status = files != nullptr ? files->CopyTo(code) : MakeFolders(code);
    if (!status.ok()) return FromStatus(status, Failure::PHASE_START, "Cannot get the job's code");
  }
  absl::StatusOr<Launch> launch = PrepareLaunch(setup_.job, segment().params(), setup_.gpus, code);
  if (!launch.ok()) return Misuse(Failure::PHASE_START, launch.status().message());
  auto process =
      TrialProcess::Start(*std::move(launch), [this](std::string lines) { Log(std::move(lines)); });
  if (!process.ok()) return FromStatus(process.status(), Failure::PHASE_START, "No process");
  warm_.process = *std::move(process);
  return std::nullopt;
}

void Slot::StopProcess() {
  if (warm_.process != nullptr) warm_.process->Dismiss(kExitGrace);
  warm_ = {};
}

Slot::Outcome Slot::Receive(Failure::Phase phase, trial::v1::FromTrial& message) {
  TrialProcess& process = *warm_.process;
  // A segment that is only slow gets through on a retry.
  const absl::Duration silence =
      ToDuration(setup_.job.spec().silence_timeout()) * std::exp2(segment().failures());
  absl::StatusOr<trial::v1::FromTrial> received = process.Receive(wake_, silence);
  for (; absl::IsCancelled(received.status()); received = process.Receive(wake_, silence)) {
    if (!Refresh()) return Closed();
  }
  if (absl::IsDeadlineExceeded(received.status())) {
    return MakeFailure(
        Failure::KIND_HUNG, phase,
        absl::StrCat("The process neither reported nor printed anything for ",
                     absl::FormatDuration(silence),
                     ", so it was ended. The job's silence_timeout sets that time."));
  }
  if (absl::IsOutOfRange(received.status())) {
    if (process.exit_code() == 128 + SIGTERM) absl::SleepFor(kSignalDelay);
    return ExplainExit(process, phase);
  }
  if (!received.ok()) return Misuse(phase, received.status().message());
  message = *std::move(received);
  if (!message.has_failure()) return std::nullopt;

  Failure failure = message.failure();
  failure.set_message(Tail(process.output().Mask(failure.message()), kMaxMessageBytes));
  if (failure.phase() == Failure::PHASE_UNSPECIFIED) failure.set_phase(phase);
  // A failure that uses up no retry is not a trial's to claim.
  if (failure.kind() == Failure::KIND_LOST) failure.set_kind(Failure::KIND_ERROR);
  process.Dismiss(kFailureGrace);
  return failure;
}

Slot::Outcome Slot::AwaitReady() {
  trial::v1::FromTrial message;
  if (Outcome failure = Receive(Failure::PHASE_START, message)) return failure;
  if (!message.has_ready()) {
    return Misuse(Failure::PHASE_START, "The trial sent a message while it had no segment.");
  }
  worker::v1::Event event = NewEvent();
  *event.mutable_ready() = warm_.ready = message.ready();
  Deliver(std::move(event));
  while (segment().end_step() == 0) {
    WaitForOrders();
    if (!Refresh()) return Closed();
  }
  return std::nullopt;
}

bool Slot::ProcessFits() {
  const Params& built_in = warm_.process->welcome().params();
  for (const std::string& name : warm_.ready.fixed_params()) {
    if (built_in.contains(name) && !Equal(built_in.at(name), segment().params().at(name))) {
      return false;
    }
  }
  if (warm_.last_segments.empty()) return true;
  if (warm_.process->exit_code()) return false;
  const int64_t bytes = AnonymousMemoryBytes(warm_.process->peer());
  if (!warm_.memory.KeepsGrowing(bytes)) return true;
  Log(absl::StrCat("lineal: the process's memory keeps growing, now to ", bytes >> 20,
                   " MiB, so it is recycled\n"));
  return false;
}

// Named after the assignment, so that no path ever means two checkpoints to a process.
fs::path Slot::ParentFolder() const {
  return setup_.folder / absl::StrCat("checkpoints-", orders_.attempts(0).id());
}

// A segment may have been trained twice, so the process must hold the very bytes that count.
bool Slot::Continues(const v1::Segment& segment) {
  const absl::MutexLock lock(mutex_);
  return warm_.last_segments.contains(segment.parent()) && produced_.contains(segment.parent()) &&
         produced_.at(segment.parent()) == segment.parent_checkpoint();
}

Slot::Outcome Slot::Prepare(const v1::Segment& segment, Task& task, trial::v1::Segment& order) {
  order.set_id(segment.id());
  order.set_trial(segment.trial());
  order.set_parent(segment.parent());
  order.set_start_step(segment.start_step());
  order.set_end_step(segment.end_step());
  order.set_total_steps(segment.total_steps());
  order.set_seed(segment.seed());
  *order.mutable_params() = segment.params();
  if (segment.parent() != 0) {
    const fs::path parent = ParentFolder() / absl::StrCat("checkpoint-", segment.id());
    const CachedRef checkpoint = AwaitFolder(segment.parent_checkpoint());
    if (checkpoint == nullptr) return Closed();
    order.set_continues(Continues(segment));
    if (const absl::Status linked = handover_.Give(checkpoint, parent, order.continues());
        !linked.ok()) {
      return FromStatus(linked, Failure::PHASE_START, "Cannot get the checkpoint to start from");
    }
    order.set_checkpoint(parent.native());
  }
  for (int i = 0; i <= setup_.job.spec().average_weights(); ++i) {
    absl::StatusOr<FolderStore::Draft> draft = cache_.store().NewDraft();
    if (!draft.ok()) return FromStatus(draft.status(), Failure::PHASE_SAVE, "No output folder");
    *(i == 0 ? order.mutable_output() : order.mutable_averaged_output()) = (*draft)->files();
    task.drafts.push_back(*std::move(draft));
  }
  return std::nullopt;
}

// Passes the metrics on until every task is finished.
Slot::Outcome Slot::Collect(Tasks& tasks) {
  for (size_t left = tasks.size(); left > 0;) {
    trial::v1::FromTrial message;
    if (Outcome failure = Receive(Failure::PHASE_TRAIN, message)) return failure;
    const auto found =
        tasks.find(std::max(message.metrics().segment(), message.finish().segment()));
    if (found == tasks.end() || found->second.finish) {
      return Misuse(Failure::PHASE_TRAIN,
                    message.has_ready() ? "The trial went on without finishing its segment."
                                        : "The trial reported on a segment that is not open.");
    }
    Task& task = found->second;
    if (message.has_metrics()) {
      worker::v1::Event event;
      event.set_attempt(task.attempt);
      *event.mutable_metrics() = std::move(*message.mutable_metrics());
      Deliver(std::move(event));
      continue;
    }
    if (!OrderCandidates(task.finish.emplace(message.finish()), task.drafts.size())) {
      return Misuse(Failure::PHASE_SAVE,
                    "A segment ends with the candidate \"raw\", and with \"averaged\" only if the "
                    "job sets average_weights.");
    }
    task.drafts.resize(task.finish->candidates_size());
    --left;
  }
  return std::nullopt;
}

Slot::Outcome Slot::Train() {
  trial::v1::ToTrial order;
  trial::v1::Assignment& assignment = *order.mutable_assignment();
  assignment.set_max_micro_batch_size(orders_.max_micro_batch_size());
  assignment.set_max_eval_batch_size(orders_.max_eval_batch_size());
  Tasks tasks;
  // A copy, since orders come again while a checkpoint is awaited.
  for (const worker::v1::Slot given = orders_;
       const worker::v1::Attempt& attempt : given.attempts()) {
    Task& task = tasks[attempt.segment().id()] = {attempt.id()};
    if (Outcome failure = Prepare(attempt.segment(), task, *assignment.add_segments())) {
      return failure;
    }
  }
  warm_.process->Send(order);
  if (Outcome failure = Collect(tasks)) {
    warm_ = {};  // Before its folders go.
    return Excuse(*std::move(failure));
  }
  handover_.Inspect();
  RemoveAll(ParentFolder());
  warm_.last_segments.clear();
  for (const auto& [id, task] : tasks) warm_.last_segments.insert(id);

  // The slot takes its next attempts while these are hashed, but stays only one ahead.
  publisher_ = {};
  {
    const absl::MutexLock lock(mutex_);
    produced_.clear();
  }
  worker::v1::Event event = NewEvent();
  event.set_trained(true);
  Deliver(std::move(event));
  publisher_ = std::jthread(&Slot::Publish, this, std::move(tasks));
  return std::nullopt;
}

void Slot::Publish(const Tasks& tasks) {
  std::vector<worker::v1::Event> events;
  std::vector<CachedRef> checkpoints;
  std::map<int64_t, std::string> produced;
  Outcome failure;
  for (const auto& [id, task] : tasks) {
    worker::v1::Event& event = events.emplace_back();
    event.set_attempt(task.attempt);
    *event.mutable_result()->mutable_finish() = *task.finish;
    for (const FolderStore::Draft& draft : task.drafts) {
      if (failure) break;
      absl::StatusOr<CachedRef> sealed = cache_.Seal(draft);
      if (!sealed.ok()) {
        failure =
            Excuse(FromStatus(sealed.status(), Failure::PHASE_SAVE, "Cannot store the checkpoint"));
        break;
      }
      const std::string& digest = checkpoints.emplace_back(*std::move(sealed))->manifest.digest();
      event.mutable_result()->add_checkpoints(digest);
      produced.emplace(id, digest);
    }
  }
  if (failure) {
    for (worker::v1::Event& event : events) *event.mutable_failure() = *failure;
    checkpoints.clear();
  } else {
    const absl::MutexLock lock(mutex_);
    produced_ = std::move(produced);
  }
  setup_.deliver(events, checkpoints);
}

}  // namespace lineal
