// The loads and the peers of the cluster benchmarks.
//
//   lineal-load workers COUNT METRICS   synthetic workers for the scheduler of $LINEAL_HOME
//   lineal-load rows FILE POINTS        a row for each point, straight into SQLite
//   lineal-load stream BYTES            a bare gRPC stream on loopback
#include <iostream>
#include <random>
#include <thread>

#include "absl/log/absl_check.h"
#include "common/home.h"
#include "common/rpc.h"
#include "grpcpp/create_channel.h"
#include "lineal/v1/folder.grpc.pb.h"
#include "storage/sqlite.h"
#include "tests/benchmarks/load/synthetic_worker.h"

namespace lineal {
namespace {

void RunWorkers(int count, int metrics) {
  const absl::StatusOr<Endpoint> scheduler =
      Home::FromEnvironment().FindScheduler("", Role::kWorker);
  ABSL_CHECK_OK(scheduler);
  std::vector<std::jthread> workers(count);
  for (int i = 0; i < count; ++i)
    workers[i] = std::jthread(RunSyntheticWorker, *scheduler, i, metrics);
}

// As fast as such a table can be filled: prepared, in the order of its key, in large transactions.
void InsertRows(const char* file, int64_t points) {
  constexpr int64_t kRowsPerCommit = 100'000, kSteps = 10'000, kMetrics = 10;
  const auto db = *Sqlite::Open(file, Sqlite::Mode::kWrite);
  db->RunScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE points "
      "(trial, metric, step, value, PRIMARY KEY (trial, metric, step)) WITHOUT ROWID; BEGIN");
  std::mt19937_64 random(points);
  for (int64_t i = 0; i < points; ++i) {
    db->Run("INSERT INTO points VALUES (?, ?, ?, ?)", i / kSteps / kMetrics, i / kSteps % kMetrics,
            i % kSteps, static_cast<int64_t>(random()));
    if (i % kRowsPerCommit == kRowsPerCommit - 1) db->RunScript("COMMIT; BEGIN");
  }
  db->Run("COMMIT");
  ABSL_CHECK_OK(db->status());
}

// Sends one block again and again, without copying it.
class Source final : public v1::FolderService::Service {
 public:
  explicit Source(int64_t bytes) : bytes_(bytes) {}

  grpc::Status GetFolder(grpc::ServerContext*, const v1::GetFolderRequest*,
                         grpc::ServerWriter<v1::FolderPart>* writer) override {
    v1::FolderPart part;
    part.set_data(absl::Cord(std::string(1 << 20, 'x')));
    for (int64_t left = bytes_; left > 0; left -= 1 << 20) writer->Write(part);
    return grpc::Status::OK;
  }

 private:
  const int64_t bytes_;
};

void Stream(int64_t bytes) {
  Source source(bytes);
  const Listener listener = *Listen({"127.0.0.1"}, std::nullopt, {&source});
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // With gRPC's own flow control, which is faster than ours and takes more memory.
  const Connection connection{grpc::CreateCustomChannel(
      "ipv4:" + listener.plain.Text(), grpc::InsecureChannelCredentials(), arguments)};
  const auto context = connection.Context();
  const auto stub = v1::FolderService::NewStub(connection.channel);
  const auto stream = stub->GetFolder(context.get(), {});
  for (v1::FolderPart part; stream->Read(&part);) bytes -= static_cast<int64_t>(part.data().size());
  ABSL_CHECK(stream->Finish().ok() && bytes == 0);
}

}  // namespace
}  // namespace lineal

int main(int count, char** arguments) {
  const std::string_view mode = count > 1 ? arguments[1] : "";
  if (mode == "workers" && count == 4) {
    lineal::RunWorkers(std::stoi(arguments[2]), std::stoi(arguments[3]));
  } else if (mode == "rows" && count == 4) {
    lineal::InsertRows(arguments[2], std::stoll(arguments[3]));
  } else if (mode == "stream" && count == 3) {
    lineal::Stream(std::stoll(arguments[2]));
  } else {
    std::cerr << "Usage: lineal-load workers COUNT METRICS | rows FILE POINTS | stream BYTES\n";
    return 2;
  }
}
