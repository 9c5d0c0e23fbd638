// The gRPC services. Each call checks the token first.
#ifndef LINEAL_SCHEDULER_SERVER_SERVICES_H_
#define LINEAL_SCHEDULER_SERVER_SERVICES_H_

#include <atomic>
#include <initializer_list>
#include <memory>
#include <string>

#include "common/home.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/server_context.h"

namespace lineal {

class Engine;

// What the services work on. It outlives them.
struct Backend {
  // UNAUTHENTICATED or PERMISSION_DENIED unless the call carries the token of one of these roles.
  // The tokens are read each time, so that a rotation holds at once.
  absl::Status Authorize(const grpc::ServerContextBase& context,
                         std::initializer_list<Role> roles) const;

  Home home;
  // If set, it takes the place of the folder's tokens.
  std::string only_token;
  // Null where the data folder is only read. Only StudyService can do without.
  Engine* engine = nullptr;
  std::atomic<bool> stopping = false;
};

std::unique_ptr<grpc::Service> NewStudyService(const Backend& backend);
std::unique_ptr<grpc::Service> NewFolderService(const Backend& backend);
std::unique_ptr<grpc::Service> NewWorkerService(const Backend& backend);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_SERVICES_H_
