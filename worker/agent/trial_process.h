#ifndef LINEAL_WORKER_AGENT_TRIAL_PROCESS_H_
#define LINEAL_WORKER_AGENT_TRIAL_PROCESS_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/clock.h"
#include "worker/agent/launch.h"
#include "worker/agent/output.h"

namespace lineal {

// A command under lineal-guard, with its socket and its output. For one thread.
class TrialProcess {
 public:
  using OutputSink = std::function<void(std::string lines)>;

  static absl::StatusOr<std::unique_ptr<TrialProcess>> Start(Launch launch, OutputSink sink);

  // Returns when the command and all its descendants are dead.
  ~TrialProcess();

  // The next message. Output written before it has gone to the sink. Errors:
  //   CANCELLED         `wake` is readable
  //   DEADLINE_EXCEEDED it has neither sent nor printed anything for `silence`
  //   OUT_OF_RANGE      the process has exited, and has left no more messages
  //   INVALID_ARGUMENT  it sent something that is not a message
  absl::StatusOr<trial::v1::FromTrial> Receive(const Fd& wake, absl::Duration silence);

  // Silence counts from now.
  void ResetSilence() { last_heard_ = absl::Now(); }

  // Passes output on until `wake` is readable or the process exits, and leaves messages unread.
  void Idle(const Fd& wake);

  void Send(const trial::v1::ToTrial& message);

  // Closes the socket, which tells the process to end, and waits for that at most for `grace`.
  void Dismiss(absl::Duration grace);

  // As a shell gives it.
  std::optional<int> exit_code() const { return exit_code_; }
  // The process that connected, or 0.
  pid_t peer() const { return peer_; }
  const trial::v1::Welcome& welcome() const { return welcome_; }
  OutputFilter& output() { return output_; }

 private:
  TrialProcess(const Launch& launch, OutputSink sink);
  absl::Status Spawn(Launch launch);
  // Waits for something to happen and deals with it. False if that was `wake` or the deadline.
  bool Pump(const Fd& wake, bool read_messages, absl::Time deadline = absl::InfiniteFuture());
  void Accept();
  void ReadMessages();
  void ReadOutput();
  void Reap();

  const trial::v1::Welcome welcome_;
  const OutputSink sink_;
  OutputFilter output_;
  pid_t guard_ = 0;
  pid_t peer_ = 0;
  Fd lifeline_, pipe_, listener_, socket_;
  std::string received_;
  size_t scanned_ = 0;  // `received_` has no newline before this.
  absl::Time last_heard_ = absl::Now();
  std::optional<int> exit_code_;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_TRIAL_PROCESS_H_
