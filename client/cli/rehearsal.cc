#include "client/cli/rehearsal.h"

#include <sys/eventfd.h>

#include "common/series.h"
#include "common/spec.h"
#include "storage/manifest.h"

namespace lineal {

Rehearsal::Rehearsal(const Job& job, std::vector<std::string> gpus, const std::stop_token& stop)
    : job_(job),
      gpus_(std::move(gpus)),
      scratch_(fs::absolute(GetEnv("TMPDIR").empty() ? "/tmp" : GetEnv("TMPDIR")) /
               ("lineal-" + RandomHex(8))),
      wake_(eventfd(0, EFD_CLOEXEC)),
      on_stop_(stop, [this] { eventfd_write(wake_.get(), 1); }) {}

Rehearsal::~Rehearsal() {
  EndProcess();
  RemoveAll(scratch_);
}

absl::Status Rehearsal::CopyCode() const {
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(scratch_));
  LINEAL_RETURN_IF_ERROR(MakeFolders(scratch_ / "code"));
  for (const v1::Manifest::File& file : job_.snapshot.manifest.files()) {
    const fs::path from = fs::path(job_.snapshot.code.source_dir()) / file.path();
    const fs::path to = scratch_ / "code" / file.path();
    LINEAL_RETURN_IF_ERROR(MakeFolders(to.parent_path()));
    std::error_code error;
    if (!IsFolder(file)) fs::copy_file(from, to, fs::copy_options::skip_existing, error);
    LINEAL_RETURN_IF_ERROR(FileError("copy", from, error));
  }
  return absl::OkStatus();
}

absl::StatusOr<trial::v1::FromTrial> Rehearsal::Receive() {
  auto message = process_->Receive(wake_, ToDuration(job_.spec.silence_timeout()));
  if (message.ok() && message->has_failure()) {
    return Refused(process_->output().Mask(message->failure().message()));
  }
  if (absl::IsCancelled(message.status())) return absl::CancelledError("Stopped.");
  if (absl::IsDeadlineExceeded(message.status())) {
    return Refused("The process was silent for the job's silence_timeout.");
  }
  if (!absl::IsOutOfRange(message.status())) return message;
  const int code = *process_->exit_code();
  const std::string output = process_->output().Recent();
  return absl::OutOfRangeError(absl::StrCat(
      "The process exited with status ", code, ".",
      code == 0 ? " A script trains through lineal.segments() or one of the adapters." : "",
      output.empty() ? "" : " Its last output:\n", output));
}

absl::Status Rehearsal::AwaitReady() {
  LINEAL_ASSIGN_OR_RETURN(const trial::v1::FromTrial message, Receive());
  if (!message.has_ready()) return Refused("The trial sent a message while it had no segment.");
  ready_ = message.ready();
  is_ready_ = true;
  return absl::OkStatus();
}

absl::Status Rehearsal::Prepare(const Params& params) {
  if (process_ != nullptr) {
    absl::Status status = is_ready_ ? absl::OkStatus() : AwaitReady();
    // A script may serve just one segment.
    if (!absl::IsOutOfRange(status)) LINEAL_RETURN_IF_ERROR(status);
    const Params& built_in = process_->welcome().params();
    const auto differs = [&](const std::string& name) {
      return built_in.contains(name) && !Equal(built_in.at(name), params.at(name));
    };
    if (status.ok() && std::ranges::none_of(ready_.fixed_params(), differs)) return status;
    EndProcess();
  }
  LINEAL_RETURN_IF_ERROR(CopyCode());
  const v1::Code& code = job_.snapshot.code;
  worker::v1::Job job;
  *job.mutable_spec() = job_.spec;
  *job.mutable_code() = code;
  const bool in_place = code.digest().empty() && !code.source_dir().empty();
  const fs::path folder = in_place ? fs::path(code.source_dir()) : scratch_ / "code";
  LINEAL_ASSIGN_OR_RETURN(Launch launch, PrepareLaunch(job, params, gpus_, folder));
  LINEAL_ASSIGN_OR_RETURN(process_,
                          TrialProcess::Start(std::move(launch), [](const std::string&) {}));
  return AwaitReady();
}

absl::StatusOr<Rehearsal::Result> Rehearsal::Train(const Order& order) {
  LINEAL_RETURN_IF_ERROR(Prepare(order.params));
  const auto folder_of = [&](int64_t id) { return scratch_ / absl::StrCat("segment-", id); };
  const fs::path folder = folder_of(++segments_);
  trial::v1::ToTrial message;
  trial::v1::Segment& segment = *message.mutable_assignment()->add_segments();
  segment.set_id(segments_);
  segment.set_start_step(order.start_step);
  segment.set_end_step(order.end_step);
  segment.set_total_steps(order.total_steps);
  segment.set_seed(1);
  *segment.mutable_params() = order.params;
  if (order.start_step > 0) {
    segment.set_parent(kept_);
    segment.set_checkpoint(folder_of(kept_) / "raw");
  }
  segment.set_output(folder / "raw");
  LINEAL_RETURN_IF_ERROR(MakeFolders(segment.output()));
  if (job_.spec.average_weights()) {
    segment.set_averaged_output(folder / "averaged");
    LINEAL_RETURN_IF_ERROR(MakeFolders(segment.averaged_output()));
  }

  Result result;
  const absl::Time start = absl::Now();
  is_ready_ = false;
  process_->ResetSilence();
  process_->Send(message);
  trial::v1::FromTrial reply;
  do {
    LINEAL_ASSIGN_OR_RETURN(reply, Receive());
    if (reply.has_ready()) return Refused("The trial went on without finishing its segment.");
    for (const v1::Series& series : reply.metrics().series()) {
      LINEAL_RETURN_IF_ERROR(CheckSeries(series, order.start_step + 1, order.end_step));
      result.metric_bytes += series.ByteSizeLong();
      for (int i = 0; i < series.values_size(); ++i) {
        result.metrics[series.name()][StepAt(series, i)] = series.values(i);
      }
    }
  } while (!reply.has_finish());
  result.time = absl::Now() - start;

  const int64_t stopped = reply.finish().stopped_at_step();
  if (stopped != 0 && stopped < order.end_step) {
    return absl::AbortedError(
        absl::StrCat("The trial ended its own run at step ", stopped, ". Pass fewer --steps."));
  }
  for (const trial::v1::Candidate& candidate : reply.finish().candidates()) {
    if (candidate.name() != "raw") continue;
    for (const auto& [name, value] : candidate.metrics()) {
      result.metrics[name][order.end_step] = value;
    }
  }
  LINEAL_ASSIGN_OR_RETURN(const v1::Manifest saved, Seal(folder));
  for (const v1::Manifest::File& file : saved.files()) result.checkpoint_bytes += file.size_bytes();
  order.keep ? void(kept_ = segments_) : RemoveAll(folder);
  return result;
}

}  // namespace lineal
