#include "scheduler/server/scheduler.h"

#include "common/rpc.h"
#include "common/status.h"
#include "scheduler/server/engine.h"
#include "scheduler/server/services.h"

namespace lineal {

// In the order of their making.
struct Scheduler::Parts {
  Fd lock;
  std::unique_ptr<Engine> engine;
  Backend backend;
  std::vector<std::unique_ptr<grpc::Service>> services;
  Listener listener;
  std::string advertised;
};

Scheduler::Scheduler(const Home& home) : parts_(std::make_unique<Parts>()) {
  parts_->backend.home = home;
}

absl::Status Scheduler::Serve(const Options& options) {
  LINEAL_ASSIGN_OR_RETURN(const Address address, Address::Parse(options.listen));
  std::optional<Identity> identity;
  Trust trust;
  if (!options.certificate.empty()) {
    LINEAL_ASSIGN_OR_RETURN(identity, ReadIdentity(options.certificate, options.key));
    if (!options.authority.empty()) {
      LINEAL_ASSIGN_OR_RETURN(trust.certificates, ReadCertificates(options.authority));
    }
  } else if (!address.IsLoopback() || !options.advertise.empty()) {
    LINEAL_ASSIGN_OR_RETURN(identity, KeepIdentity(parts_->backend.home.identity()));
    trust = {identity->certificates, true};
  }
  std::vector<grpc::Service*> services;
  services.reserve(parts_->services.size());
  for (const auto& service : parts_->services) services.push_back(service.get());
  LINEAL_ASSIGN_OR_RETURN(parts_->listener, Listen(address, identity, services));
  return identity ? WriteJoinTokens(options, std::move(trust)) : absl::OkStatus();
}

absl::Status Scheduler::WriteJoinTokens(const Options& options, Trust trust) {
  Address address = parts_->listener.encrypted;
  if (address.IsWildcard()) address.host = HostName();
  if (const absl::StatusOr<Address> whole = Address::Parse(options.advertise); whole.ok()) {
    address = *whole;
  } else if (!options.advertise.empty()) {
    address.host = options.advertise;
  }
  parts_->advertised = address.Text();
  LINEAL_RETURN_IF_ERROR(Address::Parse(parts_->advertised).status());
  const Home& home = parts_->backend.home;
  Endpoint join{.address = parts_->advertised, .tls = std::move(trust)};
  for (const Role role : kRoles) {
    LINEAL_ASSIGN_OR_RETURN(join.token, home.ReadToken(role));
    LINEAL_RETURN_IF_ERROR(WritePrivateFile(home.join_token(role), join.JoinToken()));
  }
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
  if (!options.archive.empty())
    LINEAL_RETURN_IF_ERROR(PlaceArchive(home.archive(), options.archive));
  LINEAL_ASSIGN_OR_RETURN(parts.engine, Engine::Start(home, options.lease_timeout, options.log));
  parts.backend.engine = parts.engine.get();
  for (const Role role : kRoles) LINEAL_RETURN_IF_ERROR(home.KeepToken(role).status());
  for (const auto make : {NewStudyService, NewFolderService, NewWorkerService}) {
    parts.services.push_back(make(parts.backend));
  }
  LINEAL_RETURN_IF_ERROR(scheduler->Serve(options));
  LINEAL_RETURN_IF_ERROR(WritePrivateFile(home.address(), parts.listener.plain.Text()));
  return scheduler;
}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::StartReadOnly(const Home& home) {
  std::unique_ptr<Scheduler> scheduler(new Scheduler(home));
  Parts& parts = *scheduler->parts_;
  parts.backend.only_token = RandomHex(32);
  parts.services.push_back(NewStudyService(parts.backend));
  LINEAL_RETURN_IF_ERROR(scheduler->Serve({}));
  return scheduler;
}

Scheduler::~Scheduler() {
  if (parts_->lock.is_open()) RemoveAll(parts_->backend.home.address());
  parts_->backend.stopping = true;
  if (parts_->engine != nullptr) parts_->engine->PrepareToStop();
  if (parts_->listener.server == nullptr) return;
  parts_->listener.server->Shutdown(std::chrono::system_clock::now());
}

Endpoint Scheduler::endpoint(Role role) const {
  const Backend& backend = parts_->backend;
  return {parts_->listener.plain.Text(), backend.only_token.empty()
                                             ? backend.home.ReadToken(role).value_or("")
                                             : backend.only_token};
}

const std::string& Scheduler::advertised() const { return parts_->advertised; }

}  // namespace lineal
