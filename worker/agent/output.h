#ifndef LINEAL_WORKER_AGENT_OUTPUT_H_
#define LINEAL_WORKER_AGENT_OUTPUT_H_

#include <string>
#include <string_view>
#include <vector>

namespace lineal {

// Turns what a process writes into whole lines of UTF-8, with the secrets masked.
class OutputFilter {
 public:
  explicit OutputFilter(const std::vector<std::string>& secrets);

  // The lines that `bytes` complete. Of a line that was redrawn, such as a progress bar, only the
  // last state is kept.
  std::string Add(std::string_view bytes);

  // The unfinished line, if there is one.
  std::string Flush();

  std::string Mask(std::string_view text) const;

  // The last lines, for the message of a failure.
  std::string Recent() const;

  // The limit on output applies from here anew.
  void StartSegment() { segment_bytes_ = 0; }

 private:
  void Emit(std::string_view line, std::string& lines);

  std::vector<std::pair<std::string, std::string_view>> masks_;
  size_t longest_secret_ = 0;
  std::string line_;
  bool after_return_ = false;
  std::string recent_;
  size_t segment_bytes_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_OUTPUT_H_
