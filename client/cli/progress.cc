#include "client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>
#include <sstream>
#include <thread>

#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cli/table.h"
#include "client/cli/views.h"
#include "common/study_state.h"

namespace lineal {
namespace {

constexpr absl::Duration kFramePeriod = absl::Milliseconds(200);
constexpr absl::Duration kLinePeriod = absl::Seconds(60);
// A wait is news only once it has lasted.
constexpr absl::Duration kPatience = absl::Seconds(1);
constexpr int kLinesBesideTrials = 6;

class Display {
 public:
  explicit Display(const Api& api)
      : api_(api), terminal_(isatty(STDOUT_FILENO) != 0 && GetEnv("TERM") != "dumb") {}

  void Show(const v1::Study& study) {
    std::string text = News(study);
    if (terminal_) {
      // Up to the last frame's first line, and clear from there.
      if (frame_lines_ > 0) text.insert(0, absl::StrCat("\r\x1b[", frame_lines_, "A\x1b[J"));
      text += Frame(study);
    } else {
      text += Line(study);
    }
    std::cout << text << std::flush;
  }

 private:
  // Lines that stay on the screen.
  std::string News(const v1::Study& study) {
    std::string text;
    for (; notes_shown_ < study.notes_size(); ++notes_shown_) {
      absl::StrAppend(&text, "Note: ", Printable(study.notes(notes_shown_)), "\n");
    }
    if (failures_shown_ >= 0 && study.failed_attempts() > failures_shown_ &&
        study.state() != v1::Study::STATE_FAILED) {
      // The last line of a traceback says the most.
      const std::string_view message =
          absl::StripTrailingAsciiWhitespace(study.last_failure().message());
      const bool killed = study.last_failure().kind() == v1::Failure::KIND_KILLED;
      absl::StrAppend(&text, "A segment failed (", study.failed_attempts(), " so far): ",
                      Printable(killed ? message.substr(0, message.find('\n'))
                                       : message.substr(message.rfind('\n') + 1)),
                      "\n");
    }
    failures_shown_ = study.failed_attempts();
    return text;
  }

  std::string Frame(const v1::Study& study) {
    winsize size = {};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    auto request = About<v1::ListTrialsRequest>(study.name());
    request.set_page_size(std::max(1, (size.ws_row > 0 ? size.ws_row : 24) - kLinesBesideTrials));
    const auto page = api_.Call(&Api::Stub::ListTrials, request).value_or(v1::ListTrialsResponse());
    std::ostringstream frame;
    PrintTrials(frame, Format::kTable, {page.trials().begin(), page.trials().end()});
    if (!page.next_page_token().empty()) frame << "...\n";
    frame << Printable(Headline(study)) << "\n";
    if (!HasEnded(study)) frame << Printable(study.reason()) << "\n";
    const std::string text = frame.str();
    frame_lines_ = std::ranges::count(text, '\n');
    // Without wrapping, so that the lines can be counted.
    return absl::StrCat("\x1b[?7l", text, "\x1b[?7h");
  }

  std::string Line(const v1::Study& study) {
    const absl::Time now = absl::Now();
    const bool stalled = study.running_segments() == 0 && !HasEnded(study);
    if (!stalled) last_busy_ = now;
    const std::string wait = now - last_busy_ >= kPatience ? study.reason() : "";
    const int64_t tenth = 10 * study.trained_steps() / std::max<int64_t>(study.planned_steps(), 1);
    const std::string key = absl::StrCat(study.state(), " ", tenth, " ", wait);
    if (key == last_key_ && now - last_line_ < kLinePeriod) return "";
    last_key_ = key;
    last_line_ = now;
    return Printable(absl::StrCat(Headline(study), wait.empty() ? "" : ". ", wait)) + "\n";
  }

  const Api& api_;
  const bool terminal_;
  int notes_shown_ = 0;
  int64_t failures_shown_ = -1;
  int frame_lines_ = 0;
  std::string last_key_;
  absl::Time last_line_;
  absl::Time last_busy_ = absl::Now();
};

}  // namespace

absl::StatusOr<v1::Study> ShowProgress(const Api& api, const std::string& name,
                                       const std::stop_token& stop) {
  Display display(api);
  LINEAL_ASSIGN_OR_RETURN(v1::Study latest, api.GetStudy(name));
  if (!HasEnded(latest)) display.Show(latest);

  absl::Mutex mutex;
  absl::Notification ended;
  absl::Status status;
  const std::jthread watcher([&] {
    const auto keep = [&](const v1::Study& study) {
      const absl::MutexLock lock(mutex);
      latest = study;
    };
    status = api.Read(&Api::Stub::WatchStudy, About<v1::WatchStudyRequest>(name), keep, stop);
    ended.Notify();
  });
  while (!ended.WaitForNotificationWithTimeout(kFramePeriod)) {
    absl::ReleasableMutexLock lock(mutex);
    const v1::Study study = latest;  // NOLINT(performance-unnecessary-copy-initialization)
    lock.Release();
    if (!HasEnded(study)) display.Show(study);
  }
  LINEAL_RETURN_IF_ERROR(status);
  display.Show(latest);
  return latest;
}

}  // namespace lineal
