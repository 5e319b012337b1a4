#include "proxy/sqlite/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "proxy/sqlite/storage.h"

namespace shim::sqlite {
namespace {

using core::Level;
using core::StepState;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

absl::Time Second(int n) { return absl::FromUnixSeconds(n); }

// What format-1.sql holds. No two fields of one type are equal throughout.
core::Records Sample() {
  const core::Volume one = {
      "vol-1",
      "data",
      {{.level = Level::kAttached, .place = "n1", .since = Second(3), .hearsay = true},
       {.level = Level::kStaged,
        .place = "/staged",
        .since = Second(4),
        .state = StepState::kUndoDue},
       {Level::kPublished, "/published", "/staged", Second(5), StepState::kUncertain}},
      Second(1)};
  const core::Step lost = {Level::kAttached, "n2", "", Second(6), StepState::kUndone, Second(7)};
  return {"boot-1",
          {one, {"vol-2", "", {lost}, Second(2), true}},
          {{"data", "digest-1", "vol-1", std::string("\0\xff", 2), Second(8), false, {}, true},
           {"lost", "digest-2", "", "", Second(9), true, Second(10), false}},
          {{"key", "value"}}};
}

core::Changes Writing(const core::Records& records) {
  core::Changes changes = {.boot_id = records.boot_id, .sync = true};
  for (const auto& volume : records.volumes) changes.volumes[volume.id] = volume;
  for (const auto& creation : records.creations) changes.creations[creation.name] = creation;
  for (const auto& [key, note] : records.notes) changes.notes[key] = note;
  return changes;
}

core::Changes Adding(const std::string& id) {
  return {.volumes = {{id, core::Volume{.id = id, .name = std::string(200, 'n')}}}};
}

void ExpectSample(const absl::StatusOr<core::Records>& records) {
  ASSERT_EQ(records.status(), absl::OkStatus());
  EXPECT_EQ(records->boot_id, Sample().boot_id);
  EXPECT_EQ(records->volumes, Sample().volumes);
  EXPECT_EQ(records->creations, Sample().creations);
  EXPECT_EQ(records->notes, Sample().notes);
}

class LedgerStore : public testing::Test {
 protected:
  void WriteSample() const {
    Store store(folder.path());
    ASSERT_TRUE(store.Open().ok());
    ASSERT_EQ(store.Write(Writing(Sample())), absl::OkStatus());
  }

  void RunSql(const std::string& sql) const {
    std::ofstream(path, std::ios::app).close();
    ASSERT_EQ(Database::Open(path, Database::Use::kWrite).value()->Script(sql), absl::OkStatus());
  }

  static std::string Bytes(const std::string& file) {
    return os::ReadFile(file, 1 << 30).value_or("");
  }

  std::vector<std::string> SetAside() const {
    std::vector<std::string> kept;
    for (const std::string& name : os::List(folder.path())) {
      if (name.starts_with("ledger.db.damaged-") && !name.ends_with("-wal")) {
        kept.push_back(Bytes(folder / name));
      }
    }
    return kept;
  }

  uintmax_t FolderBytes() const {
    uintmax_t bytes = 0;
    for (const auto& name : os::List(folder.path()))
      bytes += std::filesystem::file_size(folder / name);
    return bytes;
  }

  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const std::string path = PathIn(folder.path());
};

TEST_F(LedgerStore, FormatOneAlwaysOpens) {
  RunSql(Bytes(SOURCE_DIR "/tests/unit/sqlite/format-1.sql"));
  ExpectSample(Read(folder.path()));
  Store store(folder.path());
  ExpectSample(store.Open());
  EXPECT_EQ(store.Write(Writing(Sample())), absl::OkStatus());
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(LedgerStore, ALeadersLedgerOf6be24f3OpensWhole) {
  RunSql(Bytes(SOURCE_DIR "/tests/unit/sqlite/6be24f3-leader.sql"));
  const core::Records records = Store(folder.path()).Open().value();
  ASSERT_EQ(records.volumes.size(), 2);
  EXPECT_EQ(records.volumes.front().name, "db");
  EXPECT_EQ(records.volumes.front().steps.at(0).place, "b");
  EXPECT_EQ(records.creations.size(), 2);
  EXPECT_EQ(records.notes.size(), 6);
  EXPECT_TRUE(records.notes.contains("swarm/kept/vol-3"));
}

TEST_F(LedgerStore, AWorkersLedgerOf6be24f3OpensWhole) {
  RunSql(Bytes(SOURCE_DIR "/tests/unit/sqlite/6be24f3-worker.sql"));
  const core::Records records = Store(folder.path()).Open().value();
  ASSERT_EQ(records.volumes.size(), 2);
  const core::Step& publish = records.volumes.front().steps.at(1);
  EXPECT_EQ(publish.level, Level::kPublished);
  EXPECT_EQ(publish.staging_path, "/data/staged/lwb4xlw6hejnphzljumyem5zt");
  EXPECT_EQ(publish.state, StepState::kHeld);
}

TEST_F(LedgerStore, EveryFieldComesBack) {
  WriteSample();
  const auto records = Store(folder.path()).Open();
  ExpectSample(records);
  EXPECT_FALSE(records->behind);
}

TEST_F(LedgerStore, AGapMakesTheNextShimDistrustItUntilThatHasWritten) {
  WriteSample();
  Store(folder.path()).SetGap(true);
  EXPECT_TRUE(Store(folder.path()).Open().value().behind);
  EXPECT_TRUE(Store(folder.path()).Open().value().behind);
  WriteSample();
  EXPECT_FALSE(Store(folder.path()).Open().value().behind);
}

TEST_F(LedgerStore, AShimThatIsLockedOutCanMarkAGap) {
  Store first(folder.path());
  ASSERT_TRUE(first.Open().ok());
  Store second(folder.path());
  ASSERT_FALSE(second.Open().ok());
  second.SetGap(true);
  ASSERT_EQ(first.Write(Writing(Sample())), absl::OkStatus());
  EXPECT_TRUE(Read(folder.path()).value().behind);
  second.SetGap(false);
  EXPECT_FALSE(Read(folder.path()).value().behind);
}

TEST_F(LedgerStore, NamesAndTimesOfAnyKindComeBack) {
  const std::string odd("'); DROP TABLE steps; --\n\0\xff", 27);
  const core::Volume volume = {
      odd, odd, {{.place = odd, .may_land_until = absl::InfiniteFuture()}}, absl::InfinitePast()};
  const std::string state_dir = folder / "a?b#c%41 d";
  Store store(state_dir);
  ASSERT_TRUE(store.Open().ok());
  ASSERT_EQ(store.Write({.volumes = {{odd, volume}}}), absl::OkStatus());
  EXPECT_THAT(Read(state_dir).value().volumes, ElementsAre(volume));
}

TEST_F(LedgerStore, AnEntryWithoutAValueIsRemoved) {
  WriteSample();
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  ASSERT_TRUE(
      store.Write({.volumes = {{"vol-1", {}}}, .creations = {{"data", {}}}, .notes = {{"key", {}}}})
          .ok());
  const core::Records records = Read(folder.path()).value();
  EXPECT_THAT(records.volumes, ElementsAre(Sample().volumes[1]));
  EXPECT_THAT(records.creations, ElementsAre(Sample().creations[1]));
  EXPECT_THAT(records.notes, IsEmpty());
}

TEST_F(LedgerStore, OnlyItsOwnerMayReadItsFiles) {
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  ASSERT_TRUE(store.Write(Adding("a")).ok());
  ASSERT_TRUE(os::Exists(path + "-wal"));
  for (const std::string& name : os::List(folder.path())) {
    EXPECT_EQ(static_cast<int>(std::filesystem::status(folder / name).permissions()), 0600) << name;
  }
}

TEST_F(LedgerStore, AWriteOutlivesAProcessThatNeverClosedIt) {
  const pid_t child = fork();
  if (child == 0) {
    Store store(folder.path());
    _exit(store.Open().ok() && store.Write(Writing(Sample())).ok() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  ExpectSample(Read(folder.path()));
  ExpectSample(Store(folder.path()).Open());
}

TEST_F(LedgerStore, ReadingLeavesNoFileBehind) {
  EXPECT_TRUE(absl::IsNotFound(Read(folder.path()).status()));
  EXPECT_THAT(os::List(folder.path()), IsEmpty());
  WriteSample();
  const std::vector<std::string> before = os::List(folder.path());
  ExpectSample(Read(folder.path()));
  EXPECT_EQ(os::List(folder.path()), before);
}

TEST_F(LedgerStore, ADamagedOneIsSetAsideWhole) {
  WriteSample();
  const std::string whole = Bytes(path);
  const std::vector<std::string> damaged = {
      "", "not a database", whole.substr(0, whole.size() / 2),
      whole.substr(0, 4096) + std::string(whole.size() - 4096, 'x')};
  for (const std::string& bytes : damaged) {
    WriteSample();
    ASSERT_TRUE(os::WriteFile(path, bytes).ok());
    Store store(folder.path());
    const absl::StatusOr<core::Records> records = store.Open();
    ASSERT_EQ(records.status(), absl::OkStatus());
    EXPECT_THAT(records->volumes, IsEmpty());
    EXPECT_TRUE(records->behind);
    EXPECT_THAT(store.TakeNews(), ElementsAre(HasSubstr("is set aside as")));
  }
  EXPECT_THAT(SetAside(), testing::UnorderedElementsAreArray(damaged));
}

TEST_F(LedgerStore, AnotherProgramsDatabaseIsSetAside) {
  RunSql("CREATE TABLE recipes (name TEXT)");
  const std::string before = Bytes(path);
  EXPECT_TRUE(Store(folder.path()).Open().ok());
  EXPECT_THAT(SetAside(), ElementsAre(before));
}

TEST_F(LedgerStore, NoGarblingKeepsAShimFromHavingALedger) {
  WriteSample();
  const std::string whole = Bytes(path);
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::string bytes = whole;
    // The ends of a page are where its headers and its rows are. Past the format's number.
    for (int flips = 0; flips < 8; ++flips) {
      const size_t page = random() % (whole.size() / 4096) * 4096;
      bytes[page + (random() % 2 == 0 && page > 0 ? random() % 16 : 4095 - random() % 200)] ^= 0x55;
    }
    ASSERT_TRUE(os::ReplaceFile(path, bytes).ok());
    Store store(folder.path());
    ASSERT_EQ(store.Open().status(), absl::OkStatus()) << "round " << round;
    const absl::Status first = store.Write(Writing(Sample()));
    ASSERT_TRUE(first.ok() || (absl::IsDataLoss(first) && store.Write(Writing(Sample())).ok()))
        << "round " << round << ": " << first;
  }
}

TEST_F(LedgerStore, ANewerFormatIsRefusedByNameAndUntouched) {
  WriteSample();
  RunSql("PRAGMA user_version = 2");
  const std::string before = Bytes(path);
  const std::vector<std::string> files = os::List(folder.path());
  Store store(folder.path());
  for (const absl::Status& status : {CheckFormat(folder.path()), Read(folder.path()).status(),
                                     store.Open().status(), store.Write(Adding("a"))}) {
    EXPECT_THAT(base::Why(status), HasSubstr(path + " has format 2"));
  }
  EXPECT_EQ(Bytes(path), before);
  EXPECT_EQ(os::List(folder.path()), files);
}

TEST_F(LedgerStore, OneThatAnotherShimHoldsIsLeftAloneUntilThatEnds) {
  std::optional<Store> first(folder.path());
  ASSERT_TRUE(first->Open().ok());
  Store second(folder.path());
  EXPECT_THAT(base::Why(second.Open().status()), HasSubstr("another shim holds the ledger"));
  ASSERT_TRUE(first->Write(Writing(Sample())).ok());
  first.reset();
  const auto records = second.Open();
  ExpectSample(records);
  EXPECT_FALSE(records->behind);
}

TEST_F(LedgerStore, OneThatIsRemovedWhileInUseIsWrittenAnew) {
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  std::filesystem::remove_all(folder.path());
  EXPECT_TRUE(absl::IsDataLoss(store.Write(Adding("a"))));
  EXPECT_EQ(store.Write(Writing(Sample())), absl::OkStatus());
  ExpectSample(Read(folder.path()));
}

TEST_F(LedgerStore, AFullDiskLosesNothingThatWasWrittenAndSaysWhatWasNot) {
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("small", folder.path().c_str(), "tmpfs", 0, "size=256k") != 0) {
    ASSERT_NE(os::Environment()["CI"], "true") << "this test needs root";
    GTEST_SKIP() << "this test needs root, to mount a small disk";
  }
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  size_t written = 0;
  absl::Status status;
  while ((status = store.Write(Adding(std::to_string(written)))).ok()) ++written;
  EXPECT_THAT(base::Why(status), HasSubstr("full"));
  EXPECT_FALSE(store.Write(Adding("again")).ok());
  EXPECT_GT(written, 0);
  EXPECT_EQ(Read(folder.path()).value().volumes.size(), written);
  EXPECT_TRUE(Read(folder.path()).value().behind);

  ASSERT_EQ(mount("small", folder.path().c_str(), "tmpfs", MS_REMOUNT, "size=8m"), 0);
  EXPECT_EQ(store.Write(Adding("after")), absl::OkStatus());
  EXPECT_EQ(Read(folder.path()).value().volumes.size(), written + 1);
  EXPECT_FALSE(Read(folder.path()).value().behind);
  EXPECT_THAT(SetAside(), IsEmpty());
  umount2(folder.path().c_str(), MNT_DETACH);
}

TEST_F(LedgerStore, ItsFilesLevelOffWhileVolumesComeAndGo) {
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  std::vector<uintmax_t> sizes;
  for (int n = 0; n <= 6000; ++n) {
    core::Changes changes = Adding(std::to_string(n));
    changes.volumes[std::to_string(n - 50)] = std::nullopt;
    ASSERT_TRUE(store.Write(changes).ok());
    if (n % 2000 == 0) sizes.push_back(FolderBytes());
  }
  EXPECT_LT(sizes.back(), sizes[1] + (64 << 10));
  EXPECT_LT(sizes.back(), 5 << 20);
}

TEST_F(LedgerStore, ScrubbingLeavesNoTraceOfWhatWasRemoved) {
  Store store(folder.path());
  ASSERT_TRUE(store.Open().ok());
  ASSERT_TRUE(store.Write({.creations = {{"a", core::Creation{.sealed_answer = "SEALED"}}}}).ok());
  ASSERT_TRUE(store.Write({.creations = {{"a", {}}}}).ok());
  ASSERT_THAT(Bytes(path + "-wal"), HasSubstr("SEALED"));
  ASSERT_EQ(store.Scrub(), absl::OkStatus());
  EXPECT_THAT(Bytes(path) + Bytes(path + "-wal"), testing::Not(HasSubstr("SEALED")));
}

}  // namespace
}  // namespace shim::sqlite
