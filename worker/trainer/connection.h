#ifndef LINEAL_WORKER_TRAINER_CONNECTION_H_
#define LINEAL_WORKER_TRAINER_CONNECTION_H_

#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "worker/trainer/job.h"

namespace lineal::trainer {

// The trial's end of the trial protocol. Every method throws if the socket fails.
class Connection {
 public:
  // Connects to the value of $LINEAL_SOCKET, and reads the welcome.
  explicit Connection(std::string_view address);

  const Job& job() const { return job_; }

  // Waits for the next assignment. It has no segments when the worker no longer needs this process.
  Assignment Next(int64_t steps_per_epoch);
  void Log(const Segment& segment, const Metrics& metrics);
  void Finish(const Segment& segment, const std::map<std::string, Scores>& candidates,
              const Execution& execution);
  // `kind` and `phase` are names of values of lineal.v1.Failure.
  void Fail(std::string_view kind, std::string_view phase, std::string_view message,
            int64_t batch_size);

 private:
  struct Closer {
    void operator()(FILE* file) const { std::fclose(file); }
  };

  // Null once the worker has closed the socket.
  nlohmann::json Receive();
  void Send(const char* kind, const nlohmann::json& body);

  std::unique_ptr<FILE, Closer> socket_;
  Job job_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_CONNECTION_H_
