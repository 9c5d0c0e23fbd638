#include "worker/agent/worker_core.h"

#include "tests/support/testing.h"
#include "worker/agent/disk_watch.h"

namespace lineal {
namespace {

using worker::v1::Event;

class MockHost : public Host {
 public:
  MOCK_METHOD(void, OpenSlot, (int64_t, const worker::v1::Job&, const worker::v1::Slot&),
              (override));
  MOCK_METHOD(void, UpdateSlot, (const worker::v1::Slot&), (override));
  MOCK_METHOD(void, CloseSlot, (int64_t), (override));
  MOCK_METHOD(void, Fetch, (const std::string&, const std::optional<worker::v1::Peer>&),
              (override));
  MOCK_METHOD(void, Upload, (const std::string&), (override));
  MOCK_METHOD(void, CancelTransfer, (const std::string&), (override));
  MOCK_METHOD(void, Drop, (const std::string&), (override));
};

class Worker : public testing::Test {
 protected:
  Worker() { Receive(0); }

  // The inventory is the first event.
  void Receive(int64_t received, const std::string& drop = "") {
    worker::v1::Orders orders;
    orders.set_session(1);
    orders.set_received(received);
    orders.add_drop(drop);
    core_.Receive(orders, {});
  }

  void Add(Event event) { core_.Add({&event, 1}, {}); }

  testing::StrictMock<MockHost> host_;
  WorkerCore core_{host_};
};

TEST_F(Worker, KeepsACheckpointThatItHasWrittenAgainSinceTheOrderToDropIt) {
  Event event;
  event.mutable_result()->add_checkpoints("same");
  Add(event);
  Add(event);
  Receive(2, "same");
  EXPECT_CALL(host_, Drop("same"));
  Receive(3, "same");
}

TEST_F(Worker, BuffersABoundedAmountWhileTheSchedulerIsAway) {
  core_.Disconnect();
  Event event;
  event.mutable_output()->set_text(std::string(1 << 20, 'x'));
  int events = 0;
  for (; core_.has_room(); ++events) Add(event);
  EXPECT_EQ(events, 32);
  Receive(2);
  EXPECT_TRUE(core_.has_room());
  const worker::v1::Report report = core_.NextReport({});
  EXPECT_EQ(report.first_event(), 3);
  EXPECT_EQ(report.events_size(), 1);
}

TEST(DiskWatch, TellsAFullDiskFromFullSharedMemory) {
  constexpr uintmax_t kPlenty = 1 << 30;
  EXPECT_TRUE(DiskWatch::Explains("PytorchStreamWriter failed writing file", 0));
  EXPECT_TRUE(DiskWatch::Explains("OSError: [Errno 122] Disk quota exceeded", kPlenty));
  EXPECT_FALSE(DiskWatch::Explains("to file </torch_1>: No space left on device", kPlenty));
  EXPECT_FALSE(DiskWatch::Explains("ValueError", kPlenty));
}

TEST(DiskWatch, TriesAgainWithMoreRoomOrAfterEverLongerWaits) {
  DiskWatch disk;
  absl::Time now;
  const auto seconds_until_try = [&](uintmax_t growth_bytes) {
    disk.NoteFull(now);
    int seconds = 0;
    for (; disk.full(); ++seconds) disk.Look(seconds * growth_bytes, now += absl::Seconds(1));
    return seconds;
  };
  EXPECT_EQ(seconds_until_try(0), 5);
  EXPECT_EQ(seconds_until_try(0), 10);
  EXPECT_EQ(seconds_until_try(1 << 20), 2);
  disk.NoteSuccess();
  EXPECT_EQ(seconds_until_try(0), 5);
}

}  // namespace
}  // namespace lineal
