#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "lib/os/file.h"
#include "proxy/admin/conversion.h"
#include "proxy/admin/discovery.h"
#include "proxy/admin/self_check.h"

namespace shim::admin {
namespace {

using core::Level;
using testing::ElementsAre;
using testing::HasSubstr;

// A host's files and its /proc, below one folder.
class Discovery : public testing::Test {
 protected:
  void Put(const std::string& path, const std::string& text = "") const {
    ASSERT_TRUE(os::MakeFolders(os::Parent(root + path)).ok());
    ASSERT_TRUE(os::ReplaceFile(root + path, text).ok());
  }

  void Runs(int pid, const std::string& name, const std::string& open_file,
            const std::string& own_root = "") const {
    const std::string process = "/proc/" + std::to_string(pid);
    Put(process + "/comm", name + "\n");
    std::filesystem::create_directory(root + process + "/fd");
    std::filesystem::create_symlink(open_file, root + process + "/fd/7");
    std::filesystem::create_symlink(root + own_root, root + process + "/root");
  }

  std::vector<std::string> Found() const {
    std::vector<std::string> folders = Discover(root, "/home/me");
    for (std::string& path : folders) path.erase(0, root.size());
    return folders;
  }

  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const std::string root = folder.path();
};

TEST_F(Discovery, LooksInTheUsualPlaces) {
  const std::vector<std::string> folders = {
      "/var/lib/docker/plugins/abc/propagated-mount/.csi-shim",
      "/opt/nomad/data/client/csi/controller/ebs/.csi-shim",
      "/opt/nomad/data/client/csi/node/ebs/.csi-shim", "/var/lib/csi-shim/run-csi.sock",
      "/home/me/.local/state/csi-shim/tmp-csi.sock"};
  for (const std::string& state_dir : folders) Put(state_dir + "/ledger.db");
  Put("/var/lib/docker/plugins/unwrapped/propagated-mount/a-volume");
  Put("/var/lib/csi-shim/not-ours/readme");
  EXPECT_EQ(Found(), folders);
}

TEST_F(Discovery, FollowsEnginesThatKeepTheirDataElsewhere) {
  Put("/big/docker/plugins/abc/propagated-mount/.csi-shim/ledger.db");
  Put("/big/nomad/client/csi/monolith/nfs/.csi-shim/ledger.db");
  Runs(1, "sqlite3", "/big/nomad/client/state.db");
  EXPECT_THAT(Found(), testing::IsEmpty());
  Runs(2, "dockerd", "/big/docker/volumes/metadata.db");
  Runs(3, "nomad", "/big/nomad/client/state.db");
  EXPECT_THAT(Found(), ElementsAre("/big/docker/plugins/abc/propagated-mount/.csi-shim",
                                   "/big/nomad/client/csi/monolith/nfs/.csi-shim"));
}

TEST_F(Discovery, FindsARunningShimAnywhereAndOnlyOnce) {
  Put("/var/lib/csi-shim/usual/admin.lock");
  Runs(1, "csi-shim", "/var/lib/csi-shim/usual/admin.lock");
  Put("/srv/state/admin.lock");
  Runs(2, "csi-shim", "/srv/state/admin-2.lock");
  Put("/container/state/admin.lock");
  Runs(3, "csi-shim", "/state/admin.lock", "/container");
  EXPECT_THAT(Found(), ElementsAre("/var/lib/csi-shim/usual", "/proc/3/root/state", "/srv/state"));
}

TEST_F(Discovery, TellsAStoppedPluginsNameFromItsPlace) {
  Put("/plugins/abc/config.json", R"({"plugin": {"Name": "nfs:latest"}})");
  EXPECT_EQ(PluginOf(root + "/plugins/abc/propagated-mount/.csi-shim"), "nfs:latest");
  EXPECT_EQ(PluginOf(root + "/plugins/0123456789abcdef/propagated-mount/.csi-shim"),
            "0123456789ab");
  EXPECT_EQ(PluginOf(root + "/client/csi/node/ebs/.csi-shim/"), "ebs");
}

TEST(AdminEncoding, NodesGoByTheOperatorsNames) {
  const core::Volume volume = {.id = "vol-1",
                               .steps = {{.place = "i-1"},
                                         {.place = "i-gone", .state = core::StepState::kUncertain},
                                         {.level = Level::kStaged, .place = "/s"}}};
  const api::Report report =
      Encode({.nodes = {{"id-old", "b", "i-2", false},
                        {"id-1", "a", "i-1", true, true, true},
                        {"id-2", "b", "i-2", true}},
              .volumes = {{.volume = volume, .claims = {{"id-2"}, {"id-old"}}}}},
             "a container's name", "i-1");
  EXPECT_EQ(report.shims(0).node(), "a");
  EXPECT_THAT(report.volumes(0).nodes(), ElementsAre("a", "b", "i-gone", "id-old"));
  EXPECT_EQ(report.volumes(0).state(), "staged");
  EXPECT_TRUE(report.volumes(0).uncertain());
}

TEST(AdminEncoding, OnlyARunningUserShowsAPublishOnAnotherNode) {
  const auto state = [](const char* user, core::Claim::Phase phase) {
    const core::VolumeReport volume = {.users = {{"web.1", "b", user}}, .claims = {{"b", phase}}};
    return Encode({.volumes = {volume}}, "a", "").volumes(0).state();
  };
  EXPECT_EQ(state("assigned", core::Claim::Phase::kAttaching), "created");
  EXPECT_EQ(state("preparing", core::Claim::Phase::kInUse), "attached");
  EXPECT_EQ(state("running", core::Claim::Phase::kInUse), "published");
}

TEST(AdminEncoding, AnyTextAndAnyTimeMakeAValidMessage) {
  const core::VolumeReport volume = {.volume = {.id = "a\nb", .changed = absl::InfiniteFuture()},
                                     .last_error = "bad \xff byte"};
  api::Report report;
  ASSERT_TRUE(
      report.ParseFromString(Encode({.volumes = {volume}}, "\xc0", "").SerializeAsString()));
  EXPECT_EQ(report.volumes(0).volume_id(), "a\nb");
  EXPECT_EQ(report.volumes(0).last_error(), "bad \\xff byte");
  EXPECT_EQ(absl::ToCivilYear(TimeOf(report.volumes(0).since()), absl::UTCTimeZone()).year(), 9999);
}

TEST(AdminExamining, AFolderThatDoesNotPropagateIsAProblem) {
  const std::string table =
      "1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n2 1 8:1 /x /private rw - ext4 /dev/a rw\n";
  api::Findings findings;
  ExaminePropagation(table, "/data/published", {}, findings);
  ExaminePropagation(table, "/private/csi", {.no_propagation = "run it privileged"}, findings);
  EXPECT_EQ(findings.findings(0).level(), "ok");
  EXPECT_EQ(findings.findings(1).level(), "problem");
  EXPECT_THAT(findings.findings(1).remedy(), HasSubstr("privileged"));
}

TEST(AdminExamining, AStateFolderThatIsOpenDamagedOrMissingIsNamed) {
  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  ASSERT_TRUE(os::ReplaceFile(folder / "ledger.db.damaged-1", "").ok());
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  api::Findings findings;
  ExamineStateDir(folder.path(), findings);
  ExamineStateDir(folder / "missing", findings);
  for (const char* words : {"has mode 0777", "ledger.db.damaged-1", "cannot be written"}) {
    EXPECT_THAT(findings.DebugString(), HasSubstr(words));
  }
}

}  // namespace
}  // namespace shim::admin
