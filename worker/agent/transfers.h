#ifndef LINEAL_WORKER_AGENT_TRANSFERS_H_
#define LINEAL_WORKER_AGENT_TRANSFERS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "worker/agent/host.h"

namespace lineal {

// Decides which folders to fetch and to send, from where, and when to try again. It never gives up:
// that a folder is lost is for the scheduler to say.
class Transfers {
 public:
  // The folders that are missing, each with the workers that have it.
  using Wanted = std::map<std::string, std::vector<worker::v1::Peer>>;

  explicit Transfers(Host& host) : host_(host) {}

  // Starts what is due, and cancels the fetches that are no longer wanted.
  void Pursue(const Wanted& wanted, const std::vector<std::string>& uploads, bool connected,
              absl::Time now);
  // When Pursue has next to be called.
  absl::Time due() const { return due_; }

  // Returns whether it was a fetch.
  bool End(const std::string& digest, const absl::Status& status, absl::Time now);

  void Cancel(const std::string& digest);

  // Whether the archive had no room at the last try.
  bool IsRefused(const std::string& digest) const {
    return tries_.contains(digest) && tries_.at(digest).refused;
  }

 private:
  struct Active {
    bool fetch;
    std::string peer;  // Its address.
  };
  struct Tries {
    std::set<std::string> peers;  // Those asked since the archive last was.
    absl::Duration delay;
    absl::Time next = absl::InfinitePast();
    bool refused = false;
  };

  bool IsDue(const std::string& digest, absl::Time now);
  void Fetch(const std::string& digest, const std::vector<worker::v1::Peer>& peers, absl::Time now);

  Host& host_;
  std::map<std::string, Active> active_;
  int uploads_ = 0;
  std::map<std::string, Tries> tries_;
  std::map<std::string, absl::Time> unreachable_;  // Addresses, and until when.
  absl::Time due_ = absl::InfiniteFuture();
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_TRANSFERS_H_
