#include <absl/strings/str_split.h>

#include <atomic>
#include <filesystem>

#include "fixture.h"
#include "lib/http/client.h"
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
    Set("TOKEN", "hush");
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

  absl::Status Swap(Action action, const Options& options = {}, bool force = false) {
    return Do({.action = action,
               .source = "own",
               .options = options,
               .force = force,
               .environment = {{"DOCKER_HOST", server_.url()}}});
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
  Json swarm_ = {{"LocalNodeState", "active"}};
  Json volumes_ = {{"Volumes", Json::array()}};
  std::atomic<int> changes_left_ = 1000;  // The engine dies with the last, before it answers.
  std::atomic<int> used_from_look_ = 1000;
  std::atomic<bool> shim_starts_ = true;
  std::function<void()> while_starting_ = [] {};  // What a plugin does before it fails.
  std::atomic<bool> can_pull_ = true;

 private:
  void Install(const tar::Tree& files) {
    plugin_ = {{"Id", absl::StrCat("id", ++made_)}, {"Name", "own:latest"}, {"Enabled", false}};
    ASSERT_TRUE(os::MakeFolders(Home()).ok());
    ASSERT_EQ(tar::WriteFolder(files, Home()), absl::OkStatus());
    Describe(Parse(Slurp(Home() + "/config.json")));
    Put(Home() + "/config.json", R"({"Config": "sha256:gone", "Blobsums": ["sha256:gone"]})");
    for (const Json& variable : http::Items(plugin_, {"Config", "Env"})) {
      if (variable.contains("value"))
        Set(http::Text(variable, {"Name"}), http::Text(variable, {"value"}));
    }
  }

  // Docker spells some keys its own way.
  void Describe(Json config) {
    for (Json variable : config["env"]) {
      variable["Name"] = variable["name"];
      variable["Settable"] = variable["settable"];
      variable.erase("name");
      variable.erase("settable");
      config["Env"].push_back(variable);
    }
    config.erase("env");
    for (Json& mount : config["mounts"]) {
      mount["Name"] = mount["name"];
      mount.erase("name");
    }
    config["Mounts"] = config["mounts"];
    config.erase("mounts");
    plugin_["Config"] = config;
  }

  void Set(const std::string& name, const std::string& value) {
    Words variables = http::Texts(plugin_, {"Settings", "Env"});
    std::erase_if(variables, [&](const std::string& one) { return one.starts_with(name + "="); });
    variables.push_back(name + "=" + value);
    plugin_["Settings"]["Env"] = variables;
  }

  // As Docker does, it keeps the ID and the settings.
  HttpReply Pull(const std::string& remote) {
    if (!can_pull_) return {200, R"({"errorDetail": {"message": "connection refused"}})"};
    const http::Client registry(
        *http::ParseEndpoint("http://" + remote.substr(0, remote.find('/'))));
    const auto get = [&](const std::string& target) {
      return registry.Send({.target = "/v2/own/" + target, .max_reply_bytes = 1 << 30})->body;
    };
    EXPECT_EQ(get("manifests/latest"), "");
    const Json manifest = Parse(get("manifests/" + remote.substr(remote.rfind(':') + 1)));
    Describe(Parse(get("blobs/" + http::Text(manifest, {"config", "digest"}))));
    const std::string layer = get("blobs/" + http::Text(manifest["layers"][0], {"digest"}));
    EXPECT_EQ(std::ssize(layer), manifest["layers"][0]["size"]);
    std::filesystem::remove_all(Home() + "/rootfs");
    std::filesystem::create_directory(Home() + "/rootfs");
    const tar::Tree files = [&](const tar::Visitor& visit) {
      return tar::ReadArchive(tar::TextSource(layer), visit);
    };
    EXPECT_EQ(tar::WriteFolder(files, Home() + "/rootfs"), absl::OkStatus());
    return {};
  }

  HttpReply Look(const std::string& path) {
    Json reply = Json::array();
    if (path == "/info") {
      reply = {{"ID", "engine"},
               {"Name", "a"},
               {"DockerRootDir", folder_ / "docker"},
               {"Swarm", swarm_}};
    } else if (path == "/volumes") {
      reply = volumes_;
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
    if (absl::StrContains(path, "prune") ||
        (path == "/plugins/create" && absl::StrContains(call.query.at("name"), "prune")))
      return {};
    HttpReply reply;
    if (path == "/plugins/create") {
      Install([&](const tar::Visitor& visit) {
        return tar::ReadArchive(tar::TextSource(call.body), visit);
      });
    } else if (path.ends_with("/upgrade")) {
      reply = Pull(call.query.at("remote"));
    } else if (path.ends_with("/set")) {
      for (const std::string& text : http::Texts(Parse(call.body))) {
        const std::pair<std::string, std::string> set = absl::StrSplit(text, ".value=");
        Set(set.first, set.second);
      }
    } else if (call.method == "DELETE") {
      std::filesystem::remove_all(Home());
      plugin_ = nullptr;
    } else {
      const bool fails = !shim_starts_ && os::Exists(Home() + "/rootfs/.csi-shim");
      if (fails && path.ends_with("/enable")) {
        while_starting_();
        reply = {500, "no socket"};
      }
      plugin_["Enabled"] = path.ends_with("/enable") && !fails;
    }
    return --changes_left_ == 0 ? HttpReply{503, "gone"} : reply;
  }

  int made_ = 0;
  test::FakeHttpServer server_{[this](const HttpCall& call) { return Handle(call); },
                               folder_ / "docker.sock"};
};

TEST_F(SwapTest, ANewVersionGetsTheOldOnesDataWhereverTheSwapIsCutShort) {
  for (const bool same_devices : {true, false}) {
    for (int changes = 1; changes <= 6; ++changes) {
      SCOPED_TRACE(absl::StrCat(same_devices, " ", changes));
      Configure("{}");
      Reinstall();
      PutVolume();
      const std::string id = plugin_["Id"];
      if (!same_devices) Configure(R"({"linux": {"devices": [{"name": "a", "path": "/dev/a"}]}})");
      said_.str("");
      changes_left_ = changes;
      EXPECT_EQ(Upgrade().ok(), changes == 6);
      changes_left_ = 1000;
      ASSERT_EQ(Upgrade(), absl::OkStatus());
      ExpectWhole(/*wrapped=*/true);
      EXPECT_EQ(Slurp(Home() + "/rootfs/var/lib/volumes/db/rows"), "rows");
      EXPECT_FALSE(os::Exists(Home() + "/rootfs/bin/old-tool"));
      EXPECT_EQ(plugin_["Id"] == id, same_devices);
      EXPECT_EQ(absl::StrContains(said_.str(), "Restart dockerd"), !same_devices);
    }
  }
}

TEST_F(SwapTest, ASwapThatAnEarlierVersionLeftIsFinished) {
  const std::string saved = folder_ / "docker/plugins/csi-shim-swap-own%3Alatest";
  Put(saved + "/journal.json",
      R"({"format": 1, "old_id": "gone", "enable": true, "settings": ["TOKEN.value=hush"],
          "moves": ["data"]})");
  Put(saved + "/data/0", "data");
  std::filesystem::rename(Home() + "/propagated-mount", saved + "/propagated-mount");
  std::string archive;
  const tar::Tree files = [&](const tar::Visitor& visit) {
    return tar::ReadFolder(source_, visit);
  };
  ASSERT_TRUE(tar::WriteArchive(files, [&](std::string_view piece) {
                archive += piece;
                return absl::OkStatus();
              }).ok());
  Put(saved + "/plugin.tar", archive);
  std::filesystem::remove_all(Home());
  plugin_ = nullptr;
  ASSERT_EQ(Swap(Action::kUndo), absl::OkStatus());
  ExpectWhole(/*wrapped=*/false);
  EXPECT_THAT(said_.str(), HasSubstr("Restart dockerd"));
}

TEST_F(SwapTest, NewDefaultsApplyAndTheShimsVariablesGoWithIt) {
  const auto variables = [&] { return http::Texts(plugin_, {"Settings", "Env"}); };
  ASSERT_EQ(Upgrade({.settings = {"CSI_SHIM_ORDER=plugin"}}), absl::OkStatus());
  EXPECT_THAT(variables(), testing::Contains("CSI_SHIM_ORDER=plugin"));
  ASSERT_EQ(Swap(Action::kUndo), absl::OkStatus());
  EXPECT_THAT(variables(), testing::Contains("CSI_SHIM_ORDER="));
  ASSERT_EQ(Upgrade({.settings = {"CSI_SHIM_ORDER=node"}}), absl::OkStatus());
  EXPECT_THAT(variables(), testing::Contains("CSI_SHIM_ORDER=node"));
}

class KeptDisksTest : public SwapTest {
 protected:
  void SetUp() override {
    SwapTest::SetUp();
    ASSERT_EQ(Swap(Action::kReplace), absl::OkStatus());
    plugin_["Enabled"] = false;  // On a manager, a swap would wait for its shim.
    swarm_ = {{"LocalNodeState", "active"}, {"ControlAvailable", true}, {"Managers", 3}};
    volumes_ = Parse(R"({"Volumes": [
      {"Name": "plain", "Driver": "own:latest", "Options": {"csi-shim.keep": "false"}},
      {"Name": "foreign", "Driver": "other:latest", "Options": {"csi-shim.keep": "true"}},
      {"Name": "imported", "Driver": "own", "Options": {"csi-shim.import": "disk"}},
      {"Name": "kept", "Driver": "own:latest",
       "ClusterVolume": {"Info": {"VolumeContext": {"csi-shim/keep": "true"}}}}]})");
  }

  bool IsWrapped() const { return os::Exists(Home() + "/rootfs/.csi-shim"); }
};

TEST_F(KeptDisksTest, AreNamedAndStopAnUndoUnlessItIsForced) {
  EXPECT_THAT(base::Why(Swap(Action::kUndo)), HasSubstr("own:latest: imported, kept; add --force"));
  EXPECT_THAT(base::Why(Swap(Action::kReplace, {.docker_socket = false})),
              HasSubstr("imported, kept; add --force"));
  EXPECT_TRUE(IsWrapped());
  ASSERT_EQ(Swap(Action::kUndo, {}, /*force=*/true), absl::OkStatus());
  EXPECT_THAT(said_.str(), HasSubstr("imported, kept."));
  EXPECT_FALSE(IsWrapped());
}

TEST_F(KeptDisksTest, AManagerThatCannotTellRefuses) {
  volumes_ = Parse(R"({"Volumes": [], "Warnings": ["the swarm has no leader"]})");
  EXPECT_THAT(base::Why(Swap(Action::kUndo)), HasSubstr("the swarm has no leader; add --force"));
  swarm_ = {{"LocalNodeState", "locked"}};
  EXPECT_THAT(base::Why(Swap(Action::kUndo)), HasSubstr("its swarm is locked; add --force"));
  EXPECT_TRUE(IsWrapped());
}

TEST_F(KeptDisksTest, AWorkerDeletesNothingUntilItIsPromoted) {
  swarm_ = {{"LocalNodeState", "active"}};
  ASSERT_EQ(Swap(Action::kUndo), absl::OkStatus());
  EXPECT_THAT(said_.str(), HasSubstr("Do not make a node a manager"));
}

TEST_F(SwapTest, TheSocketCanBeTakenAwayAndGivenBack) {
  for (const bool socket : {true, false, true}) {
    ASSERT_EQ(Swap(Action::kReplace, {.docker_socket = socket}), absl::OkStatus());
    EXPECT_EQ(
        std::ranges::count(http::Texts(plugin_, {"Settings", "Env"}), "CSI_SHIM_DOCKER_HOST=none"),
        socket ? 0 : 1);
  }
}

TEST_F(SwapTest, ANewVersionKeepsTheDefaultsThatItDoesNotGiveAnew) {
  Configure(R"({"env": [{"name": "ROOT", "value": "/srv"}, {"name": "EDITION", "value": "1"}]})");
  Reinstall();
  Configure(R"({"env": [{"name": "EDITION", "value": "2"}]})");
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  EXPECT_THAT(http::Texts(plugin_, {"Settings", "Env"}),
              testing::IsSupersetOf({"ROOT=/srv", "EDITION=2"}));
}

TEST_F(SwapTest, APluginThatIsAsAskedIsLeftRunning) {
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  changes_left_ = 1000;
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  EXPECT_EQ(changes_left_, 1000);
  Put(source_ + "/rootfs/bin/plugin", NativeProgram() + "2", 0755);
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  EXPECT_EQ(Slurp(Home() + "/rootfs/bin/plugin"), NativeProgram() + "2");
}

TEST_F(SwapTest, ALedgerFromBeforeAnUndoIsKnownToBeBehind) {
  const std::string marker = Home() + "/propagated-mount/.csi-shim/ledger.complete";
  Put(marker, "");
  ASSERT_EQ(Swap(Action::kReplace), absl::OkStatus());
  EXPECT_FALSE(os::Exists(marker));
  Put(marker, "");
  ASSERT_EQ(Upgrade({.settings = {"LEVEL=2"}}), absl::OkStatus());
  EXPECT_TRUE(os::Exists(marker));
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
  for (int changes = 1; changes <= 5; ++changes) {  // Disable, set, upgrade, set, enable.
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

TEST_F(SwapTest, APluginThatDoesNotStartIsTakenBackWhereverThatIsCutShort) {
  shim_starts_ = false;
  for (int changes = 5; changes <= 10; ++changes) {
    SCOPED_TRACE(changes);
    Reinstall();
    changes_left_ = changes;
    EXPECT_FALSE(Swap(Action::kReplace).ok());
    changes_left_ = 1000;
    EXPECT_THAT(base::Why(Swap(Action::kReplace)),
                HasSubstr("the old plugin is back: cannot enable own:latest: no socket"));
    ExpectWhole(false);
  }
}

TEST_F(SwapTest, WhatWasWrittenUnderTheNewPluginGoesBackWithTheOldOne) {
  shim_starts_ = false;
  while_starting_ = [&] {
    Put(Home() + "/rootfs/var/lib/volumes/db/rows", "more rows");
    Put(Home() + "/rootfs/state/new", "new");
  };
  for (const bool new_version : {false, true}) {
    for (int changes = 6; changes <= 10; ++changes) {  // The sixth is the first of the way back.
      SCOPED_TRACE(absl::StrCat(new_version, " ", changes));
      Reinstall();
      PutVolume();
      const auto swap = [&] { return new_version ? Upgrade() : Swap(Action::kReplace); };
      changes_left_ = changes;
      EXPECT_FALSE(swap().ok());
      changes_left_ = 1000;
      EXPECT_THAT(base::Why(swap()), HasSubstr("the old plugin is back"));
      ExpectWhole(false);
      EXPECT_EQ(Slurp(Home() + "/rootfs/var/lib/volumes/db/rows"), "more rows");
      EXPECT_EQ(Slurp(Home() + "/rootfs/state/new"), "new");
    }
  }
}

TEST_F(SwapTest, TheOperatorsMountWinsOverANewVersions) {
  ASSERT_EQ(Upgrade({.mounts = {"/srv/volumes:/volumes"}}), absl::OkStatus());
  Configure(R"({"mounts": [{"type": "bind", "source": "/var/own", "destination": "/volumes"}]})");
  ASSERT_EQ(Upgrade(), absl::OkStatus());
  EXPECT_THAT(http::Dump(plugin_["Config"]), HasSubstr("/srv/volumes"));
  EXPECT_THAT(http::Dump(plugin_["Config"]), testing::Not(HasSubstr("/var/own")));
}

TEST_F(SwapTest, AnUpgradeThatDockerCannotPullChangesNothing) {
  PutVolume();
  ASSERT_EQ(Upgrade({.settings = {"CSI_SHIM_ORDER=plugin"}}), absl::OkStatus());
  can_pull_ = false;
  EXPECT_THAT(base::Why(Swap(Action::kUndo)), HasSubstr("connection refused"));
  ExpectWhole(true);
  EXPECT_THAT(http::Texts(plugin_, {"Settings", "Env"}),
              testing::Contains("CSI_SHIM_ORDER=plugin"));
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
