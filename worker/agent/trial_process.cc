#include "worker/agent/trial_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"

namespace lineal {
namespace {

constexpr size_t kMaxLineBytes = 16 << 20;
constexpr size_t kReadBytes = 64 << 10;
// A pipe holds at most this many reads, so a process that keeps writing cannot hold us up.
constexpr int kReadsPerDrain = 16;

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// An abstract address, which leaves no file behind and has no path that could be too long.
absl::StatusOr<Fd> ListenAt(const std::string& name) {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size());
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(fd.get(), 4) != 0) {
    return FileError("listen on", name);
  }
  return fd;
}

}  // namespace

TrialProcess::TrialProcess(const Launch& launch, OutputSink sink)
    : welcome_(launch.welcome), sink_(std::move(sink)), output_(launch.secrets) {}

absl::StatusOr<std::unique_ptr<TrialProcess>> TrialProcess::Start(Launch launch, OutputSink sink) {
  std::unique_ptr<TrialProcess> process(new TrialProcess(launch, std::move(sink)));
  LINEAL_RETURN_IF_ERROR(process->Spawn(std::move(launch)));
  return process;
}

absl::Status TrialProcess::Spawn(Launch launch) {
  const std::string name = "lineal-" + RandomHex(16);
  LINEAL_ASSIGN_OR_RETURN(listener_, ListenAt(name));
  launch.env["LINEAL_SOCKET"] = "@" + name;
  launch.argv.insert(launch.argv.begin(), ProgramFolder() / "lineal-guard");

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return FileError("make a pipe for", launch.argv[1]);
  pipe_ = Fd(ends[0]);
  const Fd their_pipe(ends[1]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return FileError("make a socket for", launch.argv[1]);
  }
  lifeline_ = Fd(ends[0]);
  const Fd their_lifeline(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, their_pipe.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, their_pipe.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, their_lifeline.get(), 3);
  posix_spawn_file_actions_addchdir_np(&actions, launch.folder.c_str());
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  // In a session of its own, Ctrl-C reaches the worker and not the trial.
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  std::vector<std::string> env;
  env.reserve(launch.env.size());
  for (const auto& [variable, value] : launch.env)
    env.push_back(absl::StrCat(variable, "=", value));
  errno = posix_spawn(&guard_, launch.argv[0].c_str(), &actions, &attributes,
                      Pointers(launch.argv).data(), Pointers(env).data());
  return errno == 0 ? absl::OkStatus() : FileError("start", launch.argv[0]);
}

TrialProcess::~TrialProcess() {
  if (guard_ == 0 || exit_code_) return;
  shutdown(lifeline_.get(), SHUT_WR);
  kill(guard_, SIGCONT);  // In case its group was stopped.
  Reap();
}

void TrialProcess::Reap() {
  siginfo_t ended = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, guard_, &ended, WEXITED | WNOWAIT));
  // A guard that was killed could not clean up. Until it is reaped, its id is still the group's.
  if (ended.si_code != CLD_EXITED) kill(-guard_, SIGKILL);
  waitpid(guard_, nullptr, 0);
  exit_code_ = ended.si_status + (ended.si_code == CLD_EXITED ? 0 : 128);
  ReadOutput();
  if (std::string rest = output_.Flush(); !rest.empty()) sink_(std::move(rest));
}

void TrialProcess::Accept() {
  Fd accepted(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer;
  socklen_t size = sizeof peer;
  // Any user can see an abstract address.
  if (getsockopt(accepted.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != geteuid()) {
    return;
  }
  peer_ = peer.pid;
  socket_ = std::move(accepted);
  listener_ = Fd();
  trial::v1::ToTrial message;
  *message.mutable_welcome() = welcome_;
  Send(message);
}

void TrialProcess::Send(const trial::v1::ToTrial& message) {
  ResetSilence();
  const std::string line = ToTrialJson(message) + "\n";
  // If this fails the process has gone, which Receive reports.
  TEMP_FAILURE_RETRY(send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL));
}

void TrialProcess::ReadMessages() {
  char bytes[kReadBytes];
  const ssize_t count = recv(socket_.get(), bytes, sizeof bytes, MSG_DONTWAIT);
  if (count > 0) {
    received_.append(bytes, count);
  } else if (count == 0 || exit_code_ || (errno != EAGAIN && errno != EINTR)) {
    socket_ = Fd();
  }
}

void TrialProcess::ReadOutput() {
  char bytes[kReadBytes];
  std::string lines;
  for (int i = 0; i < kReadsPerDrain && pipe_.is_open(); ++i) {
    const ssize_t count = read(pipe_.get(), bytes, sizeof bytes);
    if (count == 0) pipe_ = Fd();
    if (count <= 0) break;
    lines += output_.Add({bytes, static_cast<size_t>(count)});
  }
  if (!lines.empty()) sink_(std::move(lines));
}

bool TrialProcess::Pump(const Fd& wake, bool read_messages, absl::Time deadline) {
  pollfd fds[] = {{pipe_.get(), POLLIN, 0},
                  {listener_.get(), POLLIN, 0},
                  {read_messages ? socket_.get() : -1, POLLIN, 0},
                  {lifeline_.get(), POLLIN, 0},
                  {wake.get(), POLLIN, 0}};
  const absl::Duration left = std::clamp(deadline - absl::Now(), {}, absl::Hours(1));
  poll(fds, std::size(fds), static_cast<int>(absl::ToInt64Milliseconds(left)));
  // Messages first: then the output that came before them is in the pipe.
  if (fds[2].revents != 0) ReadMessages();
  if (fds[0].revents != 0 || fds[2].revents != 0) {
    ReadOutput();
    ResetSilence();
  }
  if (fds[1].revents != 0) Accept();
  if (fds[3].revents != 0) Reap();
  return fds[4].revents == 0 && absl::Now() < deadline;
}

absl::StatusOr<trial::v1::FromTrial> TrialProcess::Receive(const Fd& wake, absl::Duration silence) {
  size_t end;
  while ((end = received_.find('\n', scanned_)) == std::string::npos) {
    scanned_ = received_.size();
    if (received_.size() > kMaxLineBytes) return Invalid("The trial sent a line over 16 MiB.");
    if (exit_code_ && !socket_.is_open()) return absl::OutOfRangeError("The process has exited");
    if (exit_code_) {
      ReadMessages();
    } else if (!Pump(wake, true, last_heard_ + silence)) {
      return absl::Now() < last_heard_ + silence ? absl::CancelledError()
                                                 : absl::DeadlineExceededError("");
    }
  }
  const std::string_view line(received_.data(), end);
  trial::v1::FromTrial message;
  if (const absl::Status parsed = google::protobuf::json::JsonStringToMessage(line, &message);
      !parsed.ok()) {
    return Invalid("The trial sent a line that is not a message of the trial protocol: ",
                   Tail(output_.Mask(parsed.message()), 500));
  }
  received_.erase(0, end + 1);
  scanned_ = 0;
  return message;
}

void TrialProcess::Idle(const Fd& wake) {
  while (!exit_code_ && Pump(wake, false)) {
  }
}

void TrialProcess::Dismiss(absl::Duration grace) {
  shutdown(socket_.get(), SHUT_WR);
  const absl::Time deadline = absl::Now() + grace;
  while (!exit_code_ && Pump(Fd(), true, deadline)) received_.clear();
}

}  // namespace lineal
