#ifndef LINEAL_CLIENT_CLI_INTERRUPT_H_
#define LINEAL_CLIENT_CLI_INTERRUPT_H_

#include <csignal>
#include <cstdlib>
#include <stop_token>
#include <thread>

namespace lineal {

inline constexpr int kInterruptedExitCode = 128 + SIGINT;

// The first SIGINT or SIGTERM requests the stop. A second Ctrl-C ends the process at once, which
// loses nothing that was committed. Call it once, before any thread is started.
inline std::stop_token CatchInterrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source source;
  std::thread([signals, source] {
    for (int signal; sigwait(&signals, &signal) == 0;) {
      if (!source.request_stop() && signal == SIGINT) std::_Exit(kInterruptedExitCode);
    }
  }).detach();
  return source.get_token();
}

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_INTERRUPT_H_
