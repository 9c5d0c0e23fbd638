// W&B has a client only in Python. lineal/_wandb.py describes the lines that go to it.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <functional>
#include <optional>

#include "absl/log/absl_check.h"
#include "absl/strings/numbers.h"
#include "client/export/tracker.h"
#include "common/message_json.h"
#include "common/status.h"
#include "common/text.h"

namespace lineal {
namespace {

class Wandb final : public Tracker {
 public:
  Wandb(Fd socket, pid_t python, const std::stop_token& stop)
      : socket_(std::move(socket)),
        python_(python),
        on_stop_(std::in_place, stop, [python] { Kill(python); }) {}

  // The process is reaped only here, so its id cannot be another's before.
  ~Wandb() override {
    on_stop_.reset();
    Kill(python_);
    waitpid(python_, nullptr, 0);
  }

  absl::StatusOr<int64_t> Begin(const TrackedRun& run) override {
    const v1::Segment& last = run.segments.back();
    // A later winner may not descend from this one, and W&B cannot take steps back.
    skipping_ = run.is_best() && !run.complete;
    if (skipping_) return last.end_step();
    return Ask(absl::StrCat("{\"begin\":{\"name\":", JsonString(run.name),
                            ",\"complete\":", run.complete ? "true" : "false",
                            ",\"checkpoint\":", JsonString(run.checkpoint.native()),
                            ",\"last\":", MessageJson(last), "}}"));
  }

  absl::Status Add(const v1::ReadHistoryResponse& part) override {
    return Ask(absl::StrCat("{\"add\":", MessageJson(part), "}")).status();
  }

  absl::Status End() override {
    return skipping_ ? absl::OkStatus() : Ask("{\"end\":{}}").status();
  }

  absl::Status Finish() override { return Ask("{\"finish\":{}}").status(); }

  absl::StatusOr<int64_t> Ask(std::string line) {
    line.push_back('\n');
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0) break;
      rest.remove_prefix(sent);
    }
    std::string reply;
    for (char byte; read(socket_.get(), &byte, 1) == 1 && byte != '\n';) reply.push_back(byte);
    if (int64_t step; absl::SimpleAtoi(reply, &step)) return step;
    if (!reply.empty()) return Refused("W&B: ", reply);
    return Refused("W&B's client has ended. If it could not start: it needs the Python packages ",
                   "lineal and wandb, where `python3` finds them.");
  }

 private:
  static void Kill(pid_t python) { kill(python, SIGKILL); }

  const Fd socket_;
  const pid_t python_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  bool skipping_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tracker>> OpenWandb(const v1::Study& study,
                                                   const std::string& project,
                                                   const std::stop_token& stop) {
  int ends[2];
  ABSL_PCHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
  Fd ours(ends[0]), theirs(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  // The working folder comes first on the path, and may have a folder named lineal or wandb.
  const char* const argv[] = {
      "python3", "-c",
      "import sys; sys.path = [p for p in sys.path if p]; import lineal._wandb as w; w.main()",
      nullptr};
  pid_t python;
  const int error =
      posix_spawnp(&python, argv[0], &actions, nullptr, const_cast<char* const*>(argv), environ);
  posix_spawn_file_actions_destroy(&actions);
  theirs = Fd();
  if (error != 0) return Refused("Cannot start python3 for W&B: ", std::strerror(error));
  auto tracker = std::make_unique<Wandb>(std::move(ours), python, stop);
  LINEAL_RETURN_IF_ERROR(tracker
                             ->Ask(absl::StrCat("{\"project\":", JsonString(project),
                                                ",\"study\":", MessageJson(study), "}"))
                             .status());
  return tracker;
}

}  // namespace lineal
