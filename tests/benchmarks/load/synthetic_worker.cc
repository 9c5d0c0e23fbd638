#include "tests/benchmarks/load/synthetic_worker.h"

#include <deque>
#include <random>
#include <thread>

#include "absl/time/clock.h"
#include "common/release.h"
#include "common/rpc.h"
#include "common/status.h"
#include "lineal/v1/folder.grpc.pb.h"
#include "lineal/worker/v1/worker_service.grpc.pb.h"
#include "storage/manifest.h"
#include "worker/agent/worker_core.h"

namespace lineal {
namespace {

using worker::v1::Event;

constexpr int64_t kBatchSteps = 400;

v1::Manifest Describe(const std::string& bytes) {
  v1::Manifest manifest;
  v1::Manifest::File& file = *manifest.add_files();
  Hasher hasher;
  hasher.Add(bytes);
  file.set_path("state");
  file.set_size_bytes(std::ssize(bytes));
  file.set_hash(hasher.Finish());
  manifest.set_digest(DigestOf(manifest));
  return manifest;
}

class SyntheticWorker final : private Host {
 public:
  SyntheticWorker(const Endpoint& scheduler, int number, int metrics)
      : scheduler_(scheduler), number_(number), metrics_(metrics), random_(number), core_(*this) {}

  void Run() {
    const Connection connection = *Connection::Open(scheduler_);
    const auto context = connection.Context();
    const auto stub = worker::v1::WorkerService::NewStub(connection.channel);
    const auto stream = stub->Connect(context.get());
    worker::v1::Report report;
    report.mutable_hello()->set_id(RandomHex(8));
    report.mutable_hello()->set_release(Release());
    report.mutable_hello()->mutable_offer()->set_name(absl::StrCat("synthetic-", number_));
    report.mutable_hello()->mutable_offer()->set_cpus(1);
    const std::jthread writer([&] {
      while (stream->Write(report) && AwaitReport(report)) {
      }
    });
    const std::jthread doer([&] { DoChores(); });
    for (worker::v1::Orders orders; stream->Read(&orders);) {
      const absl::MutexLock lock(mutex_);
      core_.Receive(orders, absl::Now());
    }
    const absl::MutexLock lock(mutex_);
    ended_ = true;
  }

 private:
  void OpenSlot(int64_t, const worker::v1::Job&, const worker::v1::Slot&) override {}
  void CloseSlot(int64_t) override {}
  void CancelTransfer(const std::string&) override {}
  void Drop(const std::string& digest) override { states_.erase(digest); }

  void UpdateSlot(const worker::v1::Slot& slot) override {
    for (const worker::v1::Attempt& attempt : slot.attempts()) {
      if (std::exchange(served_, attempt.id()) == attempt.id()) continue;
      chores_.emplace_back([this, attempt] { Train(attempt); });
    }
  }

  void Fetch(const std::string& digest, const std::optional<worker::v1::Peer>&) override {
    chores_.emplace_back([this, digest] { EndTransfer(digest, absl::OkStatus()); });
  }

  void Upload(const std::string& digest) override {
    chores_.emplace_back(
        [this, digest, bytes = states_[digest]] { EndTransfer(digest, Put(bytes)); });
  }

  void EndTransfer(const std::string& digest, const absl::Status& status) {
    const absl::MutexLock lock(mutex_);
    core_.EndTransfer(digest, status, absl::Now());
  }

  absl::Status Put(const std::string& bytes) {
    const auto context = transfers_.Context();
    const auto stub = v1::FolderService::NewStub(transfers_.channel);
    const auto stream = stub->PutFolder(context.get());
    v1::FolderPart header, part;
    *header.mutable_manifest() = Describe(bytes);
    part.set_data(bytes);
    v1::PutFolderResponse response;
    if (stream->Write(header) && stream->Read(&response) && !response.stored()) {
      stream->Write(part);
      stream->Read(&response);
    }
    return FromGrpc(stream->Finish());
  }

  void Deliver(Event event) {
    const auto has_room = [this] { return ended_ || core_.has_room(); };
    const absl::MutexLock lock(mutex_, absl::Condition(&has_room));
    core_.Add({&event, 1}, absl::Now());
  }

  void Train(const worker::v1::Attempt& attempt) {
    const v1::Segment& segment = attempt.segment();
    std::uniform_real_distribution<double> uniform;
    for (int64_t first = segment.start_step() + 1; first <= segment.end_step();
         first += kBatchSteps) {
      Event event;
      event.set_attempt(attempt.id());
      for (int metric = 0; metric < metrics_; ++metric) {
        v1::Series& series = *event.mutable_metrics()->add_series();
        series.set_name(absl::StrCat("metric_", metric));
        series.set_first_step(first);
        const int64_t count = std::min(kBatchSteps, segment.end_step() - first + 1);
        while (series.values_size() < count) series.add_values(uniform(random_));
      }
      Deliver(std::move(event));
    }
    Event event;
    event.set_attempt(attempt.id());
    trial::v1::Candidate& raw = *event.mutable_result()->mutable_finish()->add_candidates();
    raw.set_name("raw");
    (*raw.mutable_metrics())["val_loss"] = uniform(random_);
    const std::string state = absl::StrCat(attempt.id());
    const std::string digest = Describe(state).digest();
    event.mutable_result()->add_checkpoints(digest);
    {
      const absl::MutexLock lock(mutex_);
      states_[digest] = state;
    }
    Deliver(std::move(event));
  }

  void DoChores() {
    const auto has_work = [this] { return ended_ || !chores_.empty(); };
    while (true) {
      absl::ReleasableMutexLock lock(mutex_, absl::Condition(&has_work));
      if (ended_) return;
      const std::function<void()> chore = std::move(chores_.front());
      chores_.pop_front();
      lock.Release();
      chore();
    }
  }

  bool AwaitReport(worker::v1::Report& report) {
    const absl::MutexLock lock(mutex_);
    for (absl::Time due; !ended_ && (due = core_.report_due()) > absl::Now();) {
      const auto changed = [&] { return ended_ || core_.report_due() != due; };
      mutex_.AwaitWithDeadline(absl::Condition(&changed), due);
    }
    core_.Tick(absl::Now());
    report = core_.NextReport(absl::Now());
    return !ended_;
  }

  const Endpoint scheduler_;
  const Connection transfers_ = *Connection::Open(scheduler_);
  const int number_;
  const int metrics_;
  std::mt19937_64 random_;
  absl::Mutex mutex_;
  WorkerCore core_;
  std::deque<std::function<void()>> chores_;
  std::map<std::string, std::string> states_;
  int64_t served_ = 0;
  bool ended_ = false;
};

}  // namespace

void RunSyntheticWorker(const Endpoint& scheduler, int number, int metrics) {
  SyntheticWorker(scheduler, number, metrics).Run();
}

}  // namespace lineal
