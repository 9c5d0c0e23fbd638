// lineal-guard COMMAND... runs a command and sees to it that none of its processes is left.
//
// Descriptor 3 is a socket to the worker. When the command ends, or the worker shuts the socket or
// dies, the guard kills every descendant, also those that began a session of their own. It exits
// as a shell would: with the command's status, or 128 plus the signal that killed it.
//
// It uses nothing but libc, so that it starts at once and stays small.
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

namespace {

constexpr int kLifeline = 3;

pid_t ParentOf(const char* pid) {
  char text[512];
  snprintf(text, sizeof text, "/proc/%s/stat", pid);
  const int fd = open(text, O_RDONLY);
  if (fd < 0) return 0;
  const ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  text[size > 0 ? size : 0] = '\0';
  // "PID (NAME) S PARENT ...", where the name may hold anything.
  const char* after_name = strrchr(text, ')');
  return after_name == nullptr ? 0 : strtol(after_name + 3, nullptr, 10);
}

// As a subreaper, this process inherits the children of each one that it kills.
void KillDescendants() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    DIR* const processes = opendir("/proc");
    if (processes == nullptr) return;
    while (const dirent* entry = readdir(processes)) {
      const pid_t pid = strtol(entry->d_name, nullptr, 10);
      if (pid > 0 && ParentOf(entry->d_name) == getpid()) kill(pid, SIGKILL);
    }
    closedir(processes);
    waitpid(-1, nullptr, 0);
  }
}

// LLVM's OpenMP, which PyTorch may use, keeps a file in shared memory for each process, and removes
// it only at an orderly exit. This removes those of processes that have come and gone since
// `start`.
void RemoveOpenMpFiles(time_t start) {
  DIR* const folder = opendir("/dev/shm");
  if (folder == nullptr) return;
  constexpr std::string_view kPrefix = "__KMP_REGISTERED_LIB_";
  while (const dirent* entry = readdir(folder)) {
    struct stat file;
    if (std::string_view(entry->d_name).starts_with(kPrefix) &&
        fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        file.st_uid == getuid() && file.st_mtime >= start &&
        getpgid(strtol(entry->d_name + kPrefix.size(), nullptr, 10)) < 0) {
      unlinkat(dirfd(folder), entry->d_name, 0);
    }
  }
  closedir(folder);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || fcntl(kLifeline, F_SETFD, FD_CLOEXEC) != 0) {
    fputs("lineal-guard is started by `lineal worker`.\n", stderr);
    return 2;
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // A trial may signal its whole process group. The guard ends only for the reasons above.
  sigset_t all, usual;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &usual);
  const int signals = signalfd(-1, &all, SFD_CLOEXEC);

  const time_t start = time(nullptr);
  const pid_t child = fork();
  if (child <= 0) {
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      sigprocmask(SIG_SETMASK, &usual, nullptr);
      execv(argv[1], argv + 1);
    }
    perror(argv[1]);
    return 127;
  }

  int exit_code = -1;
  pollfd watched[] = {{kLifeline, POLLIN, 0}, {signals, POLLIN, 0}};
  while (exit_code < 0 && watched[0].revents == 0) {
    if (poll(watched, 2, -1) < 0) continue;
    signalfd_siginfo signal;
    if (watched[1].revents != 0 && read(signals, &signal, sizeof signal) < 0) break;
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != child) continue;
      exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
  KillDescendants();
  RemoveOpenMpFiles(start);
  return exit_code < 0 ? 128 + SIGKILL : exit_code;
}
