#include "tests/simulation/head_node.h"

#include "absl/log/absl_check.h"

namespace lineal::simulation {
namespace {

constexpr absl::Duration kLease = absl::Seconds(6);
constexpr absl::Duration kTick = absl::Milliseconds(500);

}  // namespace

HeadNode::HeadNode(World& world) : world_(world), db_(*Database::Open(":memory:")) { Start(); }

void HeadNode::Start() {
  life_ = std::make_shared<int>();
  for (const auto& folder : std::exchange(deleted_, {})) {
    if (world_.Below(2) == 0) archive.insert(folder);
  }
  std::set<std::string> held, present;
  for (const Database::Hold& hold : db_.AllHolds()) held.insert(hold.digest);
  std::erase_if(archive, [&](const auto& folder) { return !held.contains(folder.first); });
  for (const auto& folder : archive) present.insert(folder.first);
  world_.ever_archived.insert(present.begin(), present.end());
  core_.emplace(db_, kLease);
  Post([this, present](Core& core) { ABSL_CHECK_OK(core.Load(present, world_.now())); });
  Tick();
}

void HeadNode::Crash() {
  if (!up()) return;
  ++world_.tally["scheduler crashes"];
  life_.reset();
  core_.reset();
  db_.RollBack();
  tasks_.clear();
  for (const auto& [link, wire] : std::exchange(wires_, {})) wire->Break();
  world_.After(world_.UpTo(absl::Seconds(world_.Below(4) == 0 ? 12 : 1)), [this] { Start(); });
}

void HeadNode::Tick() {
  Post([](Core&) {});
  world_.After(kTick, life_, [this] { Tick(); });
}

void HeadNode::Post(Task task, std::function<void()> done) {
  if (!up()) return;
  if (tasks_.empty())
    world_.After(world_.UpTo(absl::Milliseconds(30)), life_, [this] { Transact(); });
  tasks_.emplace_back(std::move(task), std::move(done));
}

void HeadNode::Transact() {
  const auto tasks = std::exchange(tasks_, {});
  db_.Begin();
  for (const auto& [task, done] : tasks) task(*core_);
  Effects effects = core_->Settle(world_.now());
  if (world_.Strikes(0.002)) {
    ++world_.tally["lost transactions"];
    return Crash();
  }
  ABSL_CHECK_OK(db_.Commit());
  changed_ |= effects.changed;
  if (world_.Strikes(0.002)) {
    ++world_.tally["lost effects"];
    return Crash();
  }
  CarryOut(std::move(effects));
  for (const auto& [task, done] : tasks) done();
}

void HeadNode::CheckAttempt(const worker::v1::Attempt& attempt) {
  const v1::Segment& segment = attempt.segment();
  const auto is_safe = [&](const std::string& digest) {
    return digest.empty() || world_.ever_archived.contains(digest);
  };
  const std::string& parent = segment.parent_checkpoint();
  if (world_.any_damage || world_.trainer.kind == Trainer::kNoBytes) return;
  world_.Expect(is_safe(parent) || is_safe(world_.checkpoints.at(parent).parent), "segment ",
                segment.id(), " starts more than two intervals ahead of the archive");
}

void HeadNode::CarryOut(Effects effects) {
  for (const auto& [digest, keep] : effects.keep) {
    if (keep) {
      world_.Expect(archive.contains(digest), "the archive is to keep ", digest, ", but lacks it");
      world_.ever_archived.insert(digest);
    } else if (auto folder = archive.extract(digest)) {
      deleted_.insert(std::move(folder));
    }
  }
  for (auto& [link, orders] : effects.orders) {
    for (const worker::v1::Slot& slot : orders.plan().slots()) {
      for (const worker::v1::Attempt& attempt : slot.attempts()) CheckAttempt(attempt);
    }
    if (wires_.contains(link)) wires_.at(link)->Send(std::move(orders));
  }
  for (const int64_t link : effects.cut) {
    if (wires_.contains(link)) wires_.at(link)->Break();
  }
  for (const std::string& line : effects.log) {
    world_.Expect(line.find("ahead of this database") == line.npos, "events went missing");
    world_.tally["expired leases"] += line.find("given up for dead") != line.npos;
  }
}

void HeadNode::Accept(const std::shared_ptr<Wire>& wire) {
  if (!up()) return wire->Break();
  const int64_t link = ++last_link_;
  wires_[link] = wire;
  wire->on_report = [this, link](const worker::v1::Report& report) {
    Post([this, link, report](Core& core) { core.HandleReport(link, report, world_.now()); });
  };
  wire->plugs[Wire::kScheduler] = {
      life_, [this, link] {
        wires_.erase(link);
        Post([this, link](Core& core) { core.Disconnect(link, world_.now()); });
      }};
}

void HeadNode::Store(const std::string& digest, const std::function<void(absl::Status)>& done) {
  if (!up()) return done(absl::UnavailableError("down"));
  // If the scheduler dies, the caller finds out later.
  const auto answer = std::make_shared<std::function<void(absl::Status)>>(done);
  const auto reply = [answer](absl::Status status) {
    if (*answer) std::exchange(*answer, nullptr)(std::move(status));
  };
  world_.After(absl::Milliseconds(100), [reply] { reply(absl::UnavailableError("died")); });
  if (world_.now() < full_until) {
    ++world_.tally["uploads to a full archive"];
    return Post([digest](Core& core) { core.copies().SetArchiveTrouble(digest, "full"); },
                [reply] { reply(absl::ResourceExhaustedError("full")); });
  }
  Post(
      [this, digest](Core& core) {
        archive[digest] = true;
        core.copies().AddToArchive(digest);
      },
      [reply] { reply(absl::OkStatus()); });
}

absl::Status HeadNode::Serve(const std::string& digest) {
  if (!up()) return absl::UnavailableError("down");
  if (!archive.contains(digest)) return absl::NotFoundError("");
  if (archive.at(digest)) return absl::OkStatus();
  Post([this, digest](Core& core) {
    if (!archive.contains(digest) || archive.at(digest)) return;
    ++world_.tally["damaged copies found"];
    archive.erase(digest);
    core.copies().DamagedInArchive(digest);
  });
  return absl::DataLossError("");
}

}  // namespace lineal::simulation
