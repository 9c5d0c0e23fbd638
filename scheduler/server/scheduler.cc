#include "scheduler/server/scheduler.h"

#include "absl/strings/ascii.h"
#include "common/rpc.h"
#include "common/status.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"

namespace lineal {
namespace {

constexpr size_t kTokenBytes = 32;

// The token outlasts a restart, so that clients need not be told again.
absl::StatusOr<std::string> KeepToken(const fs::path& path) {
  std::string token(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
  if (token.size() < kTokenBytes) token = RandomHex(kTokenBytes);
  LINEAL_RETURN_IF_ERROR(WritePrivateFile(path, token));
  return token;
}

}  // namespace

// In the order of their making.
struct Scheduler::Parts {
  Fd lock;
  std::unique_ptr<Engine> engine;
  Backend backend;
  std::vector<std::unique_ptr<grpc::Service>> services;
  Listener listener;
};

Scheduler::Scheduler(const Home& home) : parts_(std::make_unique<Parts>()) {
  parts_->backend.home = home;
}

absl::Status Scheduler::Serve(const std::string& address) {
  std::vector<grpc::Service*> services;
  services.reserve(parts_->services.size());
  for (const auto& service : parts_->services) services.push_back(service.get());
  LINEAL_ASSIGN_OR_RETURN(parts_->listener, Listen(address, services));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Start(const Home& home,
                                                            const Options& options) {
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(home.root));
  absl::StatusOr<Fd> lock = TryLock(home.lock());
  if (absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError(
        absl::StrCat("Another scheduler is already running in ", home.root.native()));
  }
  std::unique_ptr<Scheduler> scheduler(new Scheduler(home));
  Parts& parts = *scheduler->parts_;
  LINEAL_ASSIGN_OR_RETURN(parts.lock, std::move(lock));
  RemoveAll(home.address());
  LINEAL_ASSIGN_OR_RETURN(parts.engine,
                          Engine::Start(home.database(), home.archive(), options.lease_timeout));
  parts.backend.engine = parts.engine.get();
  LINEAL_ASSIGN_OR_RETURN(parts.backend.token, KeepToken(home.token()));
  for (const auto make : {NewStudyService, NewFolderService, NewWorkerService}) {
    parts.services.push_back(make(parts.backend));
  }
  LINEAL_RETURN_IF_ERROR(scheduler->Serve(options.listen));
  LINEAL_RETURN_IF_ERROR(WritePrivateFile(home.address(), parts.listener.address));
  return scheduler;
}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::StartReadOnly(const Home& home) {
  std::unique_ptr<Scheduler> scheduler(new Scheduler(home));
  Parts& parts = *scheduler->parts_;
  parts.backend.token = RandomHex(kTokenBytes);
  parts.services.push_back(NewStudyService(parts.backend));
  LINEAL_RETURN_IF_ERROR(scheduler->Serve(Options().listen));
  return scheduler;
}

Scheduler::~Scheduler() {
  if (parts_->lock.is_open()) RemoveAll(parts_->backend.home.address());
  parts_->backend.stopping = true;
  if (parts_->listener.server == nullptr) return;
  parts_->listener.server->Shutdown(std::chrono::system_clock::now());
}

Endpoint Scheduler::endpoint() const { return {parts_->listener.address, parts_->backend.token}; }

}  // namespace lineal
