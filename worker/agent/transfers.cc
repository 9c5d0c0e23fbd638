#include "worker/agent/transfers.h"

#include <algorithm>

namespace lineal {
namespace {

// One can use the network while the other is being synced.
constexpr int kMaxUploads = 2;
constexpr absl::Duration kFirstDelay = absl::Milliseconds(10);
constexpr absl::Duration kLongestDelay = absl::Seconds(1);
// Finding out takes seconds, so a worker that cannot be reached is passed over for a while.
constexpr absl::Duration kUnreachablePeriod = absl::Minutes(2);

}  // namespace

bool Transfers::IsDue(const std::string& digest, absl::Time now) {
  if (active_.contains(digest)) return false;
  const absl::Time next = tries_[digest].next;
  if (next > now) due_ = std::min(due_, next);
  return next <= now;
}

void Transfers::Fetch(const std::string& digest, const std::vector<worker::v1::Peer>& peers,
                      absl::Time now) {
  std::erase_if(unreachable_, [&](const auto& entry) { return entry.second <= now; });
  for (const worker::v1::Peer& peer : peers) {
    if (unreachable_.contains(peer.address())) continue;
    if (!tries_[digest].peers.insert(peer.address()).second) continue;
    active_[digest] = {true, peer.address()};
    return host_.Fetch(digest, peer);
  }
  active_[digest] = {true};
  host_.Fetch(digest, std::nullopt);
}

void Transfers::Pursue(const Wanted& wanted, const std::vector<std::string>& uploads,
                       bool connected, absl::Time now) {
  due_ = absl::InfiniteFuture();
  std::erase_if(tries_, [&](const auto& entry) {
    return !wanted.contains(entry.first) && std::ranges::count(uploads, entry.first) == 0;
  });
  for (const auto& [digest, transfer] : active_) {
    if (transfer.fetch && !wanted.contains(digest)) host_.CancelTransfer(digest);
  }
  for (const auto& [digest, peers] : wanted) {
    if (IsDue(digest, now)) Fetch(digest, peers, now);
  }
  for (const std::string& digest : uploads) {
    if (!connected || uploads_ == kMaxUploads || !IsDue(digest, now)) continue;
    ++uploads_;
    active_[digest] = {false};
    host_.Upload(digest);
  }
}

bool Transfers::End(const std::string& digest, const absl::Status& status, absl::Time now) {
  const Active transfer = active_.extract(digest).mapped();
  uploads_ -= !transfer.fetch;
  if (status.ok()) {
    tries_.erase(digest);
  } else if (transfer.peer.empty()) {
    Tries& tries = tries_[digest];
    tries.peers.clear();
    tries.delay = std::clamp(2 * tries.delay, kFirstDelay, kLongestDelay);
    tries.next = now + tries.delay;
    tries.refused = absl::IsResourceExhausted(status);
  } else if (absl::IsUnavailable(status)) {
    unreachable_[transfer.peer] = now + kUnreachablePeriod;
  }
  return transfer.fetch;
}

void Transfers::Cancel(const std::string& digest) {
  if (active_.contains(digest)) host_.CancelTransfer(digest);
}

}  // namespace lineal
