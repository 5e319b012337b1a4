#include <absl/strings/str_replace.h>

#include <atomic>
#include <filesystem>

#include "fixture.h"
#include "support/fake_http.h"

namespace shim::wrap {
namespace {

using Action = Request::Action;
using test::HttpCall;
using test::HttpReply;

// An engine with one plugin, "own", which has run and has a token.
class SwapTest : public WrapTest {
 protected:
  void SetUp() override {
    Put(folder_ / "docker/engine-id", "engine");
    Reinstall();
  }

  void Reinstall() {
    std::filesystem::remove_all(folder_ / "docker/plugins");
    Install([&](const tar::Visitor& visit) { return tar::ReadFolder(source_, visit); });
    plugin_["Settings"]["Env"].push_back("TOKEN=hush");
    plugin_["Enabled"] = true;
    Put(Home() + "/propagated-mount/.csi-shim/ledger", "ledger");
    Put(Home() + "/rootfs/data", "data");
  }

  // To the plugin in `source_`, as for a new version.
  absl::Status Upgrade(const Options& options = {}) {
    return Do({.action = Action::kReplace,
               .source = source_,
               .name = "own",
               .options = options,
               .environment = {{"DOCKER_HOST", server_.url()}}});
  }

  // As Docker and a plugin that keeps its volumes in its root file system leave it.
  void PutVolume() const {
    ASSERT_TRUE(os::MakeFolders(Home() + "/rootfs/run/docker/plugins").ok());
    Put(Home() + "/rootfs/var/lib/volumes/db/rows", "rows");
    Put(Home() + "/rootfs/bin/old-tool", "stale");
  }

  absl::Status Swap(Action action) {
    return Do({.action = action, .source = "own", .environment = {{"DOCKER_HOST", server_.url()}}});
  }

  void ExpectWhole(bool wrapped) {
    ASSERT_FALSE(plugin_.is_null());
    EXPECT_EQ(os::Exists(Home() + "/rootfs/.csi-shim"), wrapped);
    EXPECT_EQ(plugin_["Enabled"], true);
    EXPECT_THAT(http::Texts(plugin_, {"Settings", "Env"}), testing::Contains("TOKEN=hush"));
    EXPECT_THAT(http::Dump(plugin_["Config"]), testing::Not(HasSubstr("hush")));
    EXPECT_EQ(Slurp(Home() + "/propagated-mount/.csi-shim/ledger"), "ledger");
    EXPECT_EQ(Slurp(Home() + "/rootfs/data"), "data");
    EXPECT_EQ(os::List(folder_ / "docker/plugins"), Words{plugin_["Id"]});
  }

  std::string Home() const { return folder_ / ("docker/plugins/" + http::Text(plugin_, {"Id"})); }

  Json plugin_;
  std::atomic<int> changes_left_ = 1000;  // The engine dies with the last, before it answers.
  std::atomic<int> used_from_look_ = 1000;
  std::atomic<bool> starts_ = true;

 private:
  void Install(const tar::Tree& files) {
    plugin_ = {{"Id", absl::StrCat("id", ++made_)}, {"Name", "own:latest"}, {"Enabled", false}};
    ASSERT_TRUE(os::MakeFolders(Home()).ok());
    ASSERT_EQ(tar::WriteFolder(files, Home()), absl::OkStatus());
    plugin_["Config"] = Parse(Slurp(Home() + "/config.json"));
    Put(Home() + "/config.json", R"({"Config": "sha256:gone", "Blobsums": ["sha256:gone"]})");
  }

  HttpReply Look(const std::string& path) {
    Json reply = Json::array();
    if (path == "/info") {
      reply = {{"ID", "engine"}, {"Name", "a"}, {"DockerRootDir", folder_ / "docker"}};
    } else if (path == "/plugins" && !plugin_.is_null()) {
      reply.push_back(plugin_);
    } else if (path == "/containers/json" && --used_from_look_ <= 0) {
      reply[0]["Names"] = {"/web.1"};
      reply[0]["Mounts"][0]["Source"] = Home() + "/propagated-mount/volume";
    }
    return {.body = http::Dump(reply)};
  }

  HttpReply Handle(const HttpCall& call) {
    const std::string path = call.path.substr(call.path.find('/', 1));
    if (changes_left_ == 0) return {503, "gone"};
    if (call.method == "GET") return Look(path);
    if (path == "/plugins/create") {
      Install([&](const tar::Visitor& visit) {
        return tar::ReadArchive(tar::TextSource(call.body), visit);
      });
    } else if (path.ends_with("/set")) {
      for (const std::string& text : http::Texts(Parse(call.body))) {
        plugin_["Settings"]["Env"].push_back(absl::StrReplaceAll(text, {{".value=", "="}}));
      }
    } else if (call.method == "DELETE") {
      std::filesystem::remove_all(Home());
      plugin_ = nullptr;
    } else {
      if (path.ends_with("/enable") && !starts_) return {500, "no socket"};
      plugin_["Enabled"] = path.ends_with("/enable");
    }
    return --changes_left_ == 0 ? HttpReply{503, "gone"} : HttpReply{};
  }

  int made_ = 0;
  test::FakeHttpServer server_{[this](const HttpCall& call) { return Handle(call); },
                               folder_ / "docker.sock"};
};

TEST_F(SwapTest, ANewVersionGetsTheOldOnesDataWhereverTheSwapIsCutShort) {
  for (int changes = 1; changes <= 6; ++changes) {
    SCOPED_TRACE(changes);
    Reinstall();
    PutVolume();
    changes_left_ = changes;
    EXPECT_EQ(Upgrade().ok(), changes == 6);
    changes_left_ = 1000;
    ASSERT_EQ(Upgrade(), absl::OkStatus());
    ExpectWhole(/*wrapped=*/true);
    EXPECT_EQ(Slurp(Home() + "/rootfs/var/lib/volumes/db/rows"), "rows");
    EXPECT_FALSE(os::Exists(Home() + "/rootfs/bin/old-tool"));
  }
}

TEST_F(SwapTest, AMountThatWouldHideDataIsRefused) {
  PutVolume();
  const std::string id = plugin_["Id"];
  const absl::Status status = Upgrade({.mounts = {"/srv/volumes:/var/lib/volumes/"}});
  EXPECT_THAT(std::string(status.message()), HasSubstr("keeps data in /var/lib/volumes"));
  EXPECT_THAT(std::string(status.message()), HasSubstr("--mount /srv/volumes:/var/lib/volumes"));
  EXPECT_EQ(plugin_["Id"], id);
  ExpectWhole(/*wrapped=*/false);
}

TEST_F(SwapTest, AMountOutlastsAnUpgradeAndAnUndo) {
  ASSERT_EQ(Upgrade({.mounts = {"/srv/volumes:/volumes"}}), absl::OkStatus());
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  ASSERT_EQ(Swap(Action::kUndo), absl::OkStatus());
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  EXPECT_THAT(http::Dump(plugin_["Config"]), HasSubstr("/srv/volumes"));
}

TEST_F(SwapTest, NothingIsLostWhereverItIsCutShort) {
  for (int changes = 1; changes <= 5; ++changes) {  // Disable, remove, create, set, enable.
    SCOPED_TRACE(changes);
    Reinstall();
    for (const Action action : {Action::kReplace, Action::kUndo}) {
      changes_left_ = changes;
      ASSERT_FALSE(Swap(action).ok());
      changes_left_ = 1000;
      ASSERT_EQ(Swap(action), absl::OkStatus());
      ExpectWhole(action == Action::kReplace);
    }
  }
  EXPECT_THAT(said_.str(), HasSubstr("Restart dockerd"));
  EXPECT_THAT(said_.str(), testing::Not(HasSubstr("hush")));
}

TEST_F(SwapTest, AVolumeInUseStopsItEvenIfItsUserStartsLate) {
  const Json before = plugin_;
  for (const int look : {1, 2}) {
    used_from_look_ = look;
    EXPECT_THAT(base::Why(Swap(Action::kReplace)), HasSubstr("while container web.1 uses"));
    EXPECT_EQ(plugin_, before);
    ExpectWhole(false);
  }
}

TEST_F(SwapTest, AWrappedPluginThatDoesNotStartCanBeUndone) {
  starts_ = false;
  EXPECT_THAT(base::Why(Swap(Action::kReplace)), HasSubstr("--undo takes the shim out again"));
  starts_ = true;
  EXPECT_EQ(Swap(Action::kUndo), absl::OkStatus());
  ExpectWhole(false);
}

TEST_F(SwapTest, ADisabledPluginStaysSo) {
  plugin_["Enabled"] = false;
  EXPECT_EQ(Swap(Action::kReplace), absl::OkStatus());
  EXPECT_EQ(plugin_["Enabled"], false);
}

TEST_F(SwapTest, AnotherEnginesFolderIsLeftAlone) {
  Put(folder_ / "docker/engine-id", "another");
  EXPECT_THAT(base::Why(Swap(Action::kReplace)), HasSubstr("run this as root on a"));
  ExpectWhole(false);
}

}  // namespace
}  // namespace shim::wrap
