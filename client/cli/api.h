#ifndef LINEAL_CLIENT_CLI_API_H_
#define LINEAL_CLIENT_CLI_API_H_

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "common/rpc.h"
#include "common/status.h"
#include "lineal/v1/study_service.grpc.pb.h"
#include "scheduler/server/scheduler.h"

namespace lineal {

// A command's way to the studies. It is always gRPC, to a daemon or to a server in this process.
class Api {
 public:
  using Stub = v1::StudyService::Stub;

  // What to do if no scheduler is running in the data folder.
  enum class Fallback { kFail, kReadOnly, kStartScheduler };

  // `address` is that of --scheduler; if it is given, there is no fallback.
  static absl::StatusOr<Api> Open(const std::string& address, Fallback fallback);

  // Whether the fallback was taken.
  bool is_embedded() const { return embedded_ != nullptr; }
  const Endpoint& endpoint() const { return endpoint_; }
  const Connection& connection() const { return connection_; }
  Stub& stub() const { return *stub_; }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) const {
    Response response;
    LINEAL_RETURN_IF_ERROR(
        FromGrpc((stub().*method)(connection_.Context(kCallTimeout).get(), request, &response)));
    return response;
  }

  // Passes each message of a stream to `visit`.
  template <typename Request, typename Response, typename Visitor>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Visitor visit, const std::stop_token& stop = {}) const {
    const auto context = connection_.Context();
    const std::stop_callback cancel(stop, [&] { context->TryCancel(); });
    const auto reader = (stub().*method)(context.get(), request);
    for (Response response; reader->Read(&response);) visit(response);
    absl::Status status = FromGrpc(reader->Finish());
    // A scheduler that stops cancels its calls.
    if (!absl::IsCancelled(status) || stop.stop_requested()) return status;
    return absl::UnavailableError("The scheduler has stopped.");
  }

  absl::StatusOr<v1::Study> GetStudy(const std::string& name) const;
  absl::StatusOr<std::vector<v1::Trial>> ListTrials(const std::string& study) const;

 private:
  static constexpr absl::Duration kCallTimeout = absl::Minutes(5);

  std::unique_ptr<Scheduler> embedded_;
  Endpoint endpoint_;
  Connection connection_;
  std::unique_ptr<Stub> stub_;
};

// A request whose `study` is set.
template <typename Request>
Request About(const std::string& study) {
  Request request;
  request.set_study(study);
  return request;
}

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_API_H_
