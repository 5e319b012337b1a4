#include "commands/verify/verify.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::verify {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Storage in which a volume is a folder, as on an NFS share.
struct Storage {
  void Copy(const std::string& from, const std::string& to) const {
    fs::copy(root / from, root / to,
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    // Only root could keep the owners, so the folder that has them is made anew.
    const os::TemporaryFolder fresh = *os::TemporaryFolder::Make();
    ASSERT_TRUE(RunTask({}, fresh.path()).ok());
    fs::remove_all(root / (to + "/csi-shim-verify.d"));
    fs::rename(fresh / "csi-shim-verify.d", root / (to + "/csi-shim-verify.d"));
    if (drops_modes) fs::permissions(root / (to + "/csi-shim-verify.d"), fs::perms(0755));
  }

  os::TemporaryFolder root = *os::TemporaryFolder::Make();
  std::vector<Node> nodes = {{.name = "a"}};
  api::Offers offers;
  std::string one_folder;  // If set, every volume is this folder.
  bool reformats = false;
  bool local = false;
  bool drops_modes = false;
  bool retains = false;
  bool live_snapshots = false;
  bool grown_stage_fails = false;
  bool grown = false;
  bool mounts = true;
};

class FakeVolume : public ScratchVolume, public Trials {
 public:
  FakeVolume(Storage& storage, VolumeOptions options, std::string source = "")
      : ScratchVolume(std::move(options)), storage_(storage), source_(std::move(source)) {}

  absl::StatusOr<std::vector<Node>> UsableNodes(const LeaveOut&) override { return storage_.nodes; }
  absl::Status Create() override {
    if (!source_.empty() && source_ != Folder()) storage_.Copy(source_, Folder());
    return os::MakeFolders(Path());
  }
  absl::StatusOr<bool> IsCreated() override { return true; }
  bool Reaches(const Node&) const override { return true; }
  absl::StatusOr<std::unique_ptr<Trials>> MakeTrials() override {
    return std::make_unique<FakeVolume>(storage_, options());
  }
  absl::Status StartTask(const Task& task, const Node& node) override {
    if (!storage_.mounts) return absl::InternalError("no route to host");
    if (storage_.grown && storage_.grown_stage_fails) return absl::InternalError("resize2fs");
    if (storage_.reformats || (storage_.local && node.name != "a")) fs::remove_all(Path());
    RETURN_IF_ERROR(os::MakeFolders(Path()));
    ASSIGN_OR_RETURN(found_, task.holds ? Finding::kNone : RunTask(task, Path()));
    if (found_ == Finding::kHoldsNoOwners) found_ = Finding::kNone;  // The test may not be root's.
    return absl::OkStatus();
  }
  absl::StatusOr<std::optional<Finding>> TaskFinding() override { return found_; }
  absl::Status RemoveTask() override { return absl::OkStatus(); }
  absl::StatusOr<bool> IsReleased() override { return true; }
  absl::StatusOr<bool> IsDeleted() override {
    if (!storage_.retains) fs::remove_all(Path());
    return true;
  }
  absl::Status Forget() override { return absl::OkStatus(); }
  std::string RemovalCommand() const override { return ""; }
  std::string Obstacle(bool) const override { return ""; }

  const api::Offers& offers() const override { return storage_.offers; }
  absl::StatusOr<bool> HasUsage() override { return true; }
  absl::Status Resize(const disks::Patience&) override {
    storage_.grown = true;
    return absl::OkStatus();
  }
  absl::Status CreateSnapshot(const disks::Patience&) override {
    storage_.Copy(Folder(), "snapshot");
    return absl::OkStatus();
  }
  absl::Status RemoveSnapshot(const disks::Patience&) override {
    fs::remove_all(storage_.root / "snapshot");
    return absl::OkStatus();
  }
  std::string SnapshotRemovalCommand() const override { return ""; }
  std::unique_ptr<ScratchVolume> Restored() const override {
    return std::make_unique<FakeVolume>(storage_, CopyOf(options(), "snapshot"),
                                        storage_.live_snapshots ? Folder() : "snapshot");
  }
  std::unique_ptr<ScratchVolume> Cloned() const override {
    return std::make_unique<FakeVolume>(storage_, CopyOf(options(), "volume"), Folder());
  }

 private:
  std::string Folder() const {
    if (!storage_.one_folder.empty()) return storage_.one_folder;
    return options().parameters.contains("subdir") ? options().parameters.at("subdir") : name();
  }
  std::string Path() const { return storage_.root / Folder(); }

  Storage& storage_;
  const std::string source_;
  Finding found_ = Finding::kNone;
};

class VerifyTest : public testing::Test {
 protected:
  VerifyTest() {
    storage_.offers.set_snapshots(true);
    storage_.offers.set_clones(true);
    storage_.offers.set_resize(true);
  }

  api::Verified Run(const std::map<std::string, std::string>& parameters = {}) {
    VolumeOptions options = {.name = NewVolumeName(), .parameters = parameters};
    const Request request = {absl::Minutes(1), [] { return false; }, Isolate(options, {})};
    FakeVolume volume(storage_, options);
    return Verify(volume, request, nullptr);
  }

  void PutUsersFile() const {
    ASSERT_TRUE(os::MakeFolders(storage_.root / "db").ok());
    ASSERT_TRUE(os::ReplaceFile(storage_.root / "db/rows", "rows").ok());
  }

  Storage storage_;
};

TEST_F(VerifyTest, AVolumeThatAnUnknownOptionMayHaveChosenIsNotDeletedUnseen) {
  PutUsersFile();
  storage_.one_folder = "db";
  storage_.mounts = false;
  EXPECT_THAT(Run({{"path", "db"}}).warnings(),
              ElementsAre(HasSubstr("is left, as no task has seen")));
  EXPECT_TRUE(os::Exists(storage_.root / "db/rows"));
}

TEST_F(VerifyTest, GoodStorageWorksAndKeepsTheFolderThatAnOptionNames) {
  PutUsersFile();
  const api::Verified verified = Run({{"subdir", "db"}, {"csi-shim.import", "disk"}});
  EXPECT_EQ(verified.error(), "");
  EXPECT_THAT(verified.warnings(), ElementsAre(HasSubstr("csi-shim.import is left out"),
                                               HasSubstr("db is not touched")));
  EXPECT_THAT(os::List(storage_.root.path()), ElementsAre("db"));
  EXPECT_THAT(os::List(storage_.root / "db"), ElementsAre("rows"));
}

TEST_F(VerifyTest, AnExistingFolderIsNeitherWrittenNorDeleted) {
  PutUsersFile();
  storage_.one_folder = "db";
  EXPECT_THAT(Run().error(), HasSubstr("has files already"));
  EXPECT_THAT(os::List(storage_.root / "db"), ElementsAre("rows"));
}

TEST_F(VerifyTest, FormattingIsToldFromLocalStorage) {
  storage_.nodes.push_back({.name = "b"});
  storage_.local = true;
  EXPECT_THAT(Run().error(), AllOf(HasSubstr("read on b"), HasSubstr("other storage")));
  storage_.reformats = true;
  EXPECT_THAT(Run().error(), AllOf(HasSubstr("read on a"), HasSubstr("erases a volume")));
}

TEST_F(VerifyTest, ACopyInItsSourcesPlaceIsFound) {
  storage_.one_folder = "one";
  for (const bool snapshots : {true, false}) {
    storage_.offers.set_snapshots(snapshots);
    storage_.retains = false;
    EXPECT_THAT(Run().error(), HasSubstr("deleted with the copy"));
    storage_.retains = true;
    EXPECT_THAT(Run().error(), HasSubstr("has overwritten its source"));
    fs::remove_all(storage_.root / "one");
  }
}

TEST_F(VerifyTest, ASnapshotThatFollowsItsSourceIsFound) {
  storage_.live_snapshots = true;
  EXPECT_THAT(Run().error(), HasSubstr("when it was taken"));
}

TEST_F(VerifyTest, LostModesFailUnlessTheProfileTellsOfThem) {
  storage_.drops_modes = true;
  EXPECT_THAT(Run().error(), HasSubstr("lost its files' owners or modes"));
  storage_.offers.set_restore_drops_owners(true);
  EXPECT_THAT(Run().error(), HasSubstr("lost its files' owners or modes")) << "in the clone";
  storage_.offers.set_clones(false);
  const api::Verified verified = Run();
  EXPECT_EQ(verified.error(), "");
  EXPECT_THAT(verified.warnings(), ElementsAre(HasSubstr("lost its files' owners or modes")));
}

TEST_F(VerifyTest, AGrownVolumeIsStagedAgain) {
  storage_.grown_stage_fails = true;
  for (const bool online : {true, false}) {
    storage_.grown = false;
    storage_.offers.set_online_resize(online);
    EXPECT_THAT(Run().error(), AllOf(HasSubstr("resize2fs"), HasSubstr("CAP_SYS_RESOURCE")));
    EXPECT_THAT(os::List(storage_.root.path()), IsEmpty());
  }
}

}  // namespace
}  // namespace shim::verify
