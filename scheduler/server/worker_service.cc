#include <deque>

#include "common/release.h"
#include "common/rpc.h"
#include "common/status.h"
#include "lineal/worker/v1/worker_service.grpc.pb.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"

namespace lineal {
namespace {

using worker::v1::Orders;
using worker::v1::Report;

constexpr int kMaxGpus = 1024;

absl::Status CheckHello(const worker::v1::Hello& hello) {
  if (hello.release() != Release()) {
    return Refused("The scheduler is Lineal ", Release(), ", and the worker ", hello.release(),
                   ". They must be of the same release.");
  }
  if (hello.offer().gpus() < 0 || hello.offer().gpus() > kMaxGpus) {
    return Invalid("A worker may have at most ", kMaxGpus, " GPUs");
  }
  return absl::OkStatus();
}

// The next report is read only when the last is committed, so a worker cannot outrun the disk.
class Link final : public grpc::ServerBidiReactor<Report, Orders>, public WorkerLink {
 public:
  Link(grpc::CallbackServerContext& context, const Backend& backend)
      : context_(context), backend_(backend), engine_(*backend.engine) {
    if (const absl::Status status = backend.Authorize(context, {Role::kWorker}); !status.ok()) {
      Finish(ToGrpc(status));
    } else {
      StartRead(&report_);
    }
  }

  void OnReadDone(bool ok) override {
    if (ok) verdict_ = backend_.Authorize(context_, {Role::kWorker});
    if (ok && report_.has_hello()) verdict_.Update(CheckHello(report_.hello()));
    if (ok && verdict_.ok()) {
      engine_.Report(*this, std::exchange(report_, {}));
    } else {
      engine_.Disconnect(*this);
    }
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mutex_);
    outgoing_.pop_front();
    closed_ |= !ok;
    if (!closed_ && !outgoing_.empty()) StartWrite(&outgoing_.front());
  }

  void OnDone() override { delete this; }

  void Send(Orders orders) override {
    const absl::MutexLock lock(mutex_);
    if (closed_) return;
    outgoing_.push_back(std::move(orders));
    if (outgoing_.size() == 1) StartWrite(&outgoing_.front());
  }

  void ReadNext() override { StartRead(&report_); }

  void Cancel() override { context_.TryCancel(); }

  void Close() override {
    {
      const absl::MutexLock lock(mutex_);
      closed_ = true;
    }
    Finish(ToGrpc(verdict_));
  }

 private:
  grpc::CallbackServerContext& context_;
  const Backend& backend_;
  Engine& engine_;
  Report report_;
  absl::Status verdict_;
  absl::Mutex mutex_;
  std::deque<Orders> outgoing_ ABSL_GUARDED_BY(mutex_);  // The first is being written.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

class WorkerService final : public worker::v1::WorkerService::CallbackService {
 public:
  explicit WorkerService(const Backend& backend) : backend_(backend) {}

  grpc::ServerBidiReactor<Report, Orders>* Connect(grpc::CallbackServerContext* context) override {
    return new Link(*context, backend_);
  }

 private:
  const Backend& backend_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerService(const Backend& backend) {
  return std::make_unique<WorkerService>(backend);
}

}  // namespace lineal
