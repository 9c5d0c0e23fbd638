#include <cmath>
#include <fstream>

#include "common/series.h"
#include "storage/folder_transfer.h"
#include "storage/schema.h"
#include "tests/support/testing.h"

namespace lineal {
namespace {

using testing::ElementsAre;

std::unique_ptr<Sqlite> Connect(const TempFolder& folder) {
  return *Sqlite::Open(folder.path / "db", Sqlite::Mode::kWrite);
}

TEST(Schema, MigrationsApplyInOrderAndAllOrNothing) {
  const TempFolder folder;
  const std::vector<const char*> first = {"CREATE TABLE t (a); INSERT INTO t VALUES (1)"};
  ASSERT_EQ(Migrate(*Connect(folder), first), absl::OkStatus());
  const std::vector<const char*> broken = {first[0], "UPDATE t SET a = 2", "nonsense"};
  EXPECT_FALSE(Migrate(*Connect(folder), broken).ok());
  EXPECT_EQ(Connect(folder)->Int("SELECT a FROM t"), 1);
  const std::vector<const char*> second = {first[0], "UPDATE t SET a = a + 10"};
  for (int i = 0; i < 2; ++i) ASSERT_EQ(Migrate(*Connect(folder), second), absl::OkStatus());
  EXPECT_EQ(Connect(folder)->Int("SELECT a FROM t"), 11);
}

TEST(Schema, NewerDatabaseIsRefusedUntouched) {
  const TempFolder folder;
  Connect(folder)->RunScript("CREATE TABLE t (a); PRAGMA user_version = 99");
  const std::string before = *ReadFile(folder.path / "db");
  EXPECT_THAT(Migrate(*Connect(folder), Migrations()), FailsWith("Use a newer release"));
  EXPECT_EQ(*ReadFile(folder.path / "db"), before);
}

v1::Series Points(int64_t first_step, const std::vector<double>& values) {
  v1::Series series;
  series.set_first_step(first_step);
  series.mutable_values()->Assign(values.begin(), values.end());
  return series;
}

TEST(Series, LaterPointReplacesOneAtTheSameStep) {
  const v1::Series merged =
      MergeSeries({Points(1, {1, 2, 3}), Points(7, {7}), Points(2, {9})}, 2, 9);
  EXPECT_THAT(merged.steps(), ElementsAre(2, 3, 7));
  EXPECT_THAT(merged.values(), ElementsAre(9, 3, 7));
}

TEST(Series, DownsamplingKeepsSpikesAndNan) {
  std::vector<double> values(10'000, 1);
  values[1234] = 50;
  values[1235] = -50;
  values[7000] = NAN;
  Downsampler sampler(1, 10'000, 30);
  sampler.Add(Points(1, values));
  const v1::Series few = sampler.Finish();
  EXPECT_LE(PointCount(few), 30);
  EXPECT_THAT(few.steps(), testing::IsSupersetOf({1235, 1236, 7001}));
}

class Folders : public testing::Test {
 protected:
  Folders() {
    fs::create_directories(source_ / "sub/empty");
    std::ofstream(source_ / "big") << std::string(3'000'000, 'x');
    std::ofstream(source_ / "sub/small") << "small";
    std::ofstream(source_ / "none").flush();
    manifest_ = *Seal(source_);
    ABSL_CHECK_OK(ReadFolder(source_, manifest_, {}, [&](const absl::Cord& chunk) {
      bytes_ += std::string(chunk);
      return absl::OkStatus();
    }));
  }

  absl::Status Write(const v1::Manifest& manifest, std::string_view bytes) {
    RemoveAll(copy_);
    return WriteFolder(copy_, manifest, {}, Access::kWritable,
                       [&] { return absl::Cord(std::exchange(bytes, {})); });
  }

  const TempFolder temp_;
  const fs::path source_ = temp_.path / "source", copy_ = temp_.path / "copy";
  v1::Manifest manifest_;
  std::string bytes_;
};

TEST_F(Folders, ArriveWhole) {
  ASSERT_EQ(Write(manifest_, bytes_), absl::OkStatus());
  EXPECT_EQ(Seal(copy_)->digest(), manifest_.digest());
  EXPECT_TRUE(fs::is_directory(copy_ / "sub/empty"));
}

TEST_F(Folders, DamagedOrShortTransferIsDetected) {
  EXPECT_THAT(Write(manifest_, std::string_view(bytes_).substr(0, 99)), FailsWith("ended within"));
  bytes_[2'000'000] = 'y';
  EXPECT_THAT(Write(manifest_, bytes_), FailsWith("big is damaged"));
}

TEST_F(Folders, ManifestCannotWriteOutsideItsFolder) {
  for (const std::string& path : {std::string("../out"), std::string("a/../../out"),
                                  (temp_.path / "out").native(), std::string("./a")}) {
    v1::Manifest manifest = manifest_;
    manifest.mutable_files(0)->set_path(path);
    EXPECT_THAT(Write(manifest, bytes_), FailsWith("does not stay inside"));
    EXPECT_FALSE(fs::exists(temp_.path / "out"));
  }
}

TEST_F(Folders, SealingDetachesLinksToFilesThatMayChange) {
  fs::create_directory(copy_);
  std::ofstream(temp_.path / "outside") << "before";
  fs::create_symlink(temp_.path / "outside", copy_ / "soft");
  fs::create_hard_link(temp_.path / "outside", copy_ / "hard");
  ASSERT_TRUE(Seal(copy_).ok());
  std::ofstream(temp_.path / "outside") << "after";
  EXPECT_EQ(*ReadFile(copy_ / "soft"), "before");
  EXPECT_EQ(*ReadFile(copy_ / "hard"), "before");
}

class Transfers : public Folders {
 protected:
  // Breaks off after `limit` bytes, and counts those that were sent.
  absl::StatusOr<FolderRef> Receive(const fs::path& root, size_t limit = SIZE_MAX) {
    const v1::Manifest manifest = *Seal(root);
    absl::Cord bytes;
    const auto ask = [&](HeldBytes held) {
      ABSL_CHECK_OK(ReadFolder(root, manifest, held, [&](const absl::Cord& chunk) {
        bytes.Append(chunk);
        return absl::OkStatus();
      }));
      bytes = bytes.Subcord(0, limit);
      sent_ = bytes.size();
    };
    return ReceiveFolder(store_, manifest, ask, [&] { return std::exchange(bytes, {}); });
  }

  void Damage(const StoredFolder& folder) const {
    fs::permissions(folder.files() / "big", fs::perms::owner_write, fs::perm_options::add);
    std::fstream(folder.files() / "big", std::ios::in | std::ios::out) << 'y';
  }

  const TempFolder store_folder_;
  FolderStore store_{store_folder_.path, FolderStore::Durability::kScratch};
  size_t sent_ = 0;
};

TEST_F(Transfers, ResumeWhereTheyBrokeOff) {
  for (const size_t limit : {0, 1'000'000, 2'000'002}) {
    EXPECT_TRUE(absl::IsUnavailable(Receive(source_, limit).status()));
  }
  const absl::StatusOr<FolderRef> folder = Receive(source_);
  ASSERT_EQ(folder.status(), absl::OkStatus());
  EXPECT_EQ(sent_, 3);
  EXPECT_EQ(VerifyFolder((*folder)->files(), manifest_), absl::OkStatus());
}

TEST_F(Transfers, StartOverIfWhatHadArrivedIsDamaged) {
  EXPECT_FALSE(Receive(source_, 1000).ok());
  Damage({fs::directory_iterator(store_folder_.path)->path()});
  EXPECT_THAT(Receive(source_).status(), FailsWith("big is damaged"));
  EXPECT_TRUE(Receive(source_).ok());
  EXPECT_EQ(sent_, bytes_.size());
}

TEST_F(Transfers, SkipTheFilesThatTheReceiverHasWhole) {
  const FolderRef first = *Receive(source_);
  fs::create_directories(copy_ / "other");
  fs::copy(source_ / "big", copy_ / "other/name");
  std::ofstream(copy_ / "new") << "new";
  EXPECT_EQ(*ReadFile((*Receive(copy_))->files() / "other/name", 5), "xxxxx");
  EXPECT_EQ(sent_, 3);
  Damage(*first);
  EXPECT_EQ(*ReadFile((*Receive(copy_))->files() / "other/name", 5), "xxxxx");
  EXPECT_EQ(sent_, 3'000'003);
}

TEST_F(Folders, StoreKeepsAFolderAsLongAsItIsInUse) {
  fs::create_directory(copy_);
  {
    FolderStore store(copy_, FolderStore::Durability::kSynced);
    const FolderStore::Draft draft = *store.NewDraft();
    ASSERT_EQ(LinkFiles(source_, manifest_, draft->files()), absl::OkStatus());
    FolderRef first = *store.Adopt(draft, manifest_), second = store.Find(manifest_.digest());
    first.reset();
    EXPECT_EQ(*ReadFile(second->files() / "sub/small"), "small");
    second.reset();
    EXPECT_EQ(store.Find(manifest_.digest()), nullptr);
  }
  EXPECT_TRUE(fs::is_empty(copy_));
}

}  // namespace
}  // namespace lineal
