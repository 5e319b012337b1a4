// A disk or a clock that fails never blocks the engine, and never frees a volume that is in use.
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "harness/site.h"
#include "proxy/sqlite/database.h"
#include "proxy/sqlite/format.h"
#include "proxy/sqlite/store.h"

namespace shim::harness {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

class Disk : public Site {
 protected:
  void SetUp() override {
    NEEDS_MOUNTS();
    ASSERT_TRUE(os::MakeFolders(state).ok());
    ASSERT_EQ(mount("state", state.c_str(), "tmpfs", 0, "size=1m,mode=0700"), 0);
    StartPlugin();
  }
  void TearDown() override { EXPECT_THAT(Violations(), IsEmpty()); }

  void Start() { StartShim({"--engine", "swarm", "--abandon-time", "0"}); }
  void Fill() const {
    const os::Descriptor file = os::Open(state + "/ballast", O_WRONLY | O_CREAT).value();
    ASSERT_FALSE(os::WriteAll(file.get(), std::string(2 << 20, 'x'), "ballast").ok());
  }
  void Remount(uint64_t flags) const {
    ASSERT_EQ(mount(nullptr, state.c_str(), nullptr, MS_REMOUNT | flags, nullptr), 0);
  }
  bool Logs(const std::string& words) const {
    return Eventually([&] { return shim->Errors().find(words) != std::string::npos; });
  }
  bool Records(const std::string& id, const std::string& step) const {
    return Eventually([&] { return LedgerState(id) == step; });
  }
  std::string Status() const { return RunToEnd(Shim({"status", "--state-dir", state})).out; }

  void ExpectReleased(const std::string& id) const {
    EXPECT_EQ(PluginState(id), "published");
    EXPECT_OK(engine.Unpublish(id));
    EXPECT_OK(engine.Detach(id));
    EXPECT_EQ(PluginState(id), "created");
  }

  // The ledger's file as a shim leaves it with one volume in use.
  std::string LedgerWithAVolume() {
    Start();
    EXPECT_EQ(engine.VolumeInUse("data"), "vol-1");
    EXPECT_EQ(shim->Stop(SIGTERM), 0);
    return Contents(ledger_file);
  }

  void ExpectSetAside(const std::string& damaged) {
    ASSERT_TRUE(os::ReplaceFile(ledger_file, damaged).ok());
    Start();
    ASSERT_TRUE(Traces("set aside"));
    Words kept;
    for (const std::string& name : os::List(state)) kept.push_back(Contents(state + "/" + name));
    EXPECT_TRUE(std::count(kept.begin(), kept.end(), damaged) > 0);
    EXPECT_TRUE(Records(engine.VolumeInUse("later"), "published"));
    ExpectReleased("vol-1");
  }

  const std::string ledger_file = sqlite::PathIn(state);
};

TEST_F(Disk, ThatFillsLetsCallsPassAndAllResumesWhenThereIsRoom) {
  Start();
  const std::string before = engine.VolumeInUse("before");
  Fill();
  const std::string during = engine.VolumeInUse("during");
  EXPECT_TRUE(Logs("the ledger cannot be kept"));
  EXPECT_THAT(Status(), HasSubstr("full"));
  ExpectReleased(before);

  std::filesystem::remove(state + "/ballast");
  EXPECT_TRUE(Records(before, "created"));
  EXPECT_TRUE(Records(during, "published"));
  EXPECT_TRUE(Traces("the ledger is being kept again"));
}

TEST_F(Disk, ThatIsFullFromTheStartLetsCallsPass) {
  Fill();
  Start();
  const std::string id = engine.VolumeInUse("data");
  EXPECT_TRUE(Logs("the ledger cannot be kept"));
  std::filesystem::remove(state + "/ballast");
  EXPECT_TRUE(Records(id, "published"));
  ExpectReleased(id);
}

TEST_F(Disk, ALedgerThatMissedCallsReleasesNothingThatIsUsedAgain) {
  StartShim({"--abandon-time", "0"});
  const std::string used = engine.VolumeInUse("used");
  const std::string unused = engine.VolumeInUse("unused");
  ASSERT_OK(engine.Unstage(used));  // Put off, and so owed.
  ASSERT_OK(engine.Unstage(unused));
  Fill();
  engine.VolumeInUse("filler");
  ASSERT_TRUE(Logs("the ledger cannot be kept"));
  ASSERT_OK(engine.Stage(used));
  ASSERT_OK(engine.Publish(used, "second"));
  ASSERT_OK(engine.Unpublish(used));
  shim->Stop(SIGKILL);
  ASSERT_OK(direct.Unpublish(unused));
  std::filesystem::remove(state + "/ballast");

  CrashAndRestart();
  EXPECT_TRUE(Eventually([&] { return PluginState(unused) == "attached"; }));
  EXPECT_TRUE(Traces("not unstaged while it is published"));
  EXPECT_EQ(PluginState(used), "published");
}

TEST_F(Disk, ThatIsReadOnlyLetsCallsPassAndAllResumesWhenItIsNot) {
  LedgerWithAVolume();
  Remount(MS_RDONLY);
  Start();
  const std::string id = engine.VolumeInUse("second");
  ExpectReleased("vol-1");
  EXPECT_TRUE(Logs("Read-only file system"));
  Remount(0);
  EXPECT_TRUE(Records(id, "published"));
  EXPECT_TRUE(Records("vol-1", "created"));
}

TEST_F(Disk, ACutLedgerIsSetAside) {
  const std::string whole = LedgerWithAVolume();
  ExpectSetAside(whole.substr(0, whole.size() / 2 + 1));
}

TEST_F(Disk, AnEmptiedLedgerIsSetAside) {
  LedgerWithAVolume();
  ExpectSetAside("");
}

TEST_F(Disk, AGarbledLedgerIsSetAside) {
  std::string garbled = LedgerWithAVolume();
  for (size_t i = 4096; i < garbled.size(); i += 3) garbled[i] = static_cast<char>(i * 7);
  ExpectSetAside(garbled);
}

TEST_F(Disk, AFileThatIsNoLedgerIsSetAside) {
  LedgerWithAVolume();
  ExpectSetAside(std::string(5000, 'x'));
}

TEST_F(Disk, ALedgerFromANewerVersionIsRefusedByNameAndLeftAsItIs) {
  LedgerWithAVolume();
  const std::string newer = absl::StrCat(sqlite::kFormat + 1);
  ASSERT_EQ(sqlite::Database::Open(ledger_file, sqlite::Database::Use::kWrite)
                .value()
                ->Script("PRAGMA user_version = " + newer),
            absl::OkStatus());
  const std::string before = Contents(ledger_file);
  const Outcome outcome = RunToEnd(ServeCommand({"--", "touch", Path("started")}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, testing::AllOf(HasSubstr(ledger_file), HasSubstr("format " + newer)));
  EXPECT_TRUE(Contents(ledger_file) == before);
  EXPECT_FALSE(os::Exists(Path("started")));
}

TEST_F(Disk, TheShimsFilesAreClosedToOthers) {
  Start();
  ASSERT_TRUE(Records(engine.VolumeInUse("data"), "published"));
  ASSERT_TRUE(Traces("NodePublishVolume"));
  ASSERT_THAT(os::List(state), Contains("admin.sock"));
  for (const auto& file : std::filesystem::directory_iterator(state)) {
    EXPECT_EQ(static_cast<int>(file.status().permissions()), 0600) << file.path();
  }
}

TEST_F(Disk, TheTraceStaysWithinItsBounds) {
  StartShim({"--trace-file-size", "2KiB", "--trace-files", "3"});
  for (int i = 0; i < 10; ++i) engine.VolumeInUse(absl::StrCat("v", i));
  ASSERT_EQ(shim->Stop(SIGTERM), 0);
  std::vector<uintmax_t> sizes;
  for (const auto& file : std::filesystem::directory_iterator(state)) {
    if (file.path().filename().string().starts_with("trace")) sizes.push_back(file.file_size());
  }
  EXPECT_THAT(sizes, testing::AllOf(testing::SizeIs(3), testing::Each(testing::Le(2048))));
  EXPECT_EQ(Trace().back().volume_id, "vol-10");
}

// The machine's clock is not a test's to set, so the jump is made in what the ledger remembers.
class ClockJump : public Disk, public testing::WithParamInterface<int> {};

TEST_P(ClockJump, NeitherStallsAReleaseNorCausesOne) {
  StartShim({"--abandon-time", "0"});
  const std::string used = engine.VolumeInUse("used");
  const std::string unused = engine.VolumeInUse("unused");
  ASSERT_OK(engine.Unstage(unused));
  ASSERT_EQ(shim->Stop(SIGTERM), 0);
  ASSERT_OK(direct.Unpublish(unused));
  {
    const absl::Duration jump = absl::Hours(24 * GetParam());
    sqlite::Store store(state);
    core::Changes changes;
    core::Records records = store.Open().value();
    for (core::Volume& volume : records.volumes) {
      volume.changed -= jump;
      for (core::Step& step : volume.steps) {
        step.since -= jump;
        if (step.may_land_until != absl::UnixEpoch()) step.may_land_until -= jump;
        if (step.level == core::Level::kPublished) step.state = core::StepState::kUncertain;
      }
      changes.volumes[volume.id] = volume;
    }
    for (core::Creation& creation : records.creations) {
      creation.time -= jump;
      changes.creations[creation.name] = creation;
    }
    ASSERT_EQ(store.Write(changes), absl::OkStatus());
  }
  CrashAndRestart();
  EXPECT_TRUE(Records(unused, "attached")) << LedgerState(unused);
  EXPECT_EQ(PluginState(used), "published");
  EXPECT_EQ(engine.NewVolume("used"), used);
}

INSTANTIATE_TEST_SUITE_P(Days, ClockJump, testing::Values(-3650, 3650));

}  // namespace
}  // namespace shim::harness
