#include <filesystem>

#include "fixture.h"

namespace shim::wrap {
namespace {

class FolderTest : public WrapTest {
 protected:
  // Wraps `source_`, which then names the result.
  Json Wrap(const Options& options = {}) {
    const std::string output = source_ + "+";
    EXPECT_EQ(Do({.source = source_, .output = output, .options = options}), absl::OkStatus());
    source_ = output;
    return Parse(Slurp(output + "/config.json"));
  }

  std::string Refusal(const Options& options = {}) {
    const absl::Status status =
        Do({.source = source_, .output = folder_ / "new", .options = options});
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_EQ(os::List(folder_.path()), Words{"source"});
    return base::Why(status);
  }
};

TEST_F(FolderTest, APluginThatCanMoveKeepsItsSocketsName) {
  Json config = Wrap();
  EXPECT_EQ(config["entrypoint"], (Words{"/.csi-shim/csi-shim", "serve", "--listen",
                                         "/run/docker/plugins/own.sock", "--", "/bin/plugin"}));
  EXPECT_EQ(config["interface"]["socket"], "own.sock");
  EXPECT_EQ(config["mounts"][0]["source"], "/var/run/docker.sock");
  EXPECT_EQ(FindBy(config["env"], "name", "CSI_SHIM_ORDER")->at("settable"), Words{"value"});
  EXPECT_EQ(Slurp(source_ + "/rootfs/bin/plugin"), NativeProgram());
  EXPECT_EQ(std::filesystem::file_size(source_ + "/rootfs/.csi-shim/csi-shim"),
            std::filesystem::file_size("/proc/self/exe"));
}

TEST_F(FolderTest, ASocketInAScriptStaysAsTheUpstream) {
  // The path lies across two pieces of the file.
  Put(source_ + "/rootfs/start.sh", std::string(65520, '#') + "\"/run/docker/plugins/own.sock\"");
  const Json config = Wrap();
  EXPECT_EQ(config["interface"]["socket"], "csi-shim.sock");
  EXPECT_EQ(config["entrypoint"],
            (Words{"/.csi-shim/csi-shim", "serve", "--listen", "/run/docker/plugins/csi-shim.sock",
                   "--upstream", "/run/docker/plugins/own.sock", "--", "/bin/plugin"}));
}

TEST_F(FolderTest, APluginThatMayMountGetsAFolderOfItsOwnForThatSocket) {
  Configure(R"({"env": null, "linux": {"capabilities": ["CAP_SYS_ADMIN"]}})");
  const Json config = Wrap();
  EXPECT_EQ(config["interface"]["socket"], "own.sock");
  EXPECT_THAT(http::Texts(config, {"entrypoint"}), testing::Contains("--private-socket-folder"));
}

TEST_F(FolderTest, ASocketThatIsNamedNowhereStaysToo) {
  Configure(R"({"env": null})");
  EXPECT_EQ(Wrap()["interface"]["socket"], "csi-shim.sock");
}

TEST_F(FolderTest, APluginThatIsToldOfAnotherSocketGetsThatOfItsInterface) {
  const std::string own = "unix:///run/docker/plugins/own.sock";
  const std::string original = source_;
  const std::map<std::string, std::string> cases = {
      {R"("--endpoint", "unix:///run/docker/plugins/one.sock")", own},
      {R"("-endpoint=unix://csi/csi.sock")", "-endpoint=" + own},
      {R"("-c", "run --server-socket '/one.sock' -v")",
       "run --server-socket '/run/docker/plugins/own.sock' -v"},
      {R"("--admin=/run/docker/plugins/one.sock")", "--admin=/run/docker/plugins/one.sock"},
      {R"("--endpoint=https://s3.example")", "--endpoint=https://s3.example"}};
  for (const auto& [words, last] : cases) {
    Configure(R"({"entrypoint": ["/bin/plugin", )" + words + "]}");
    EXPECT_EQ(Wrap()["entrypoint"].back(), last);
    std::filesystem::remove_all(std::exchange(source_, original));
  }
  Configure(
      R"({"env": [{"name": "CSI_ENDPOINT", "value": "unix:///run/docker/plugins/one.sock"}]})");
  EXPECT_EQ(Wrap()["env"][0]["value"], own);
  EXPECT_THAT(said_.str(), HasSubstr("and not on unix:///run/docker/plugins/one.sock"));
}

TEST_F(FolderTest, WithoutTheSocketTheShimIsToldThatItHasNoApi) {
  const auto host = [](Json config) {
    return http::Text(*FindBy(config["env"], "name", "CSI_SHIM_DOCKER_HOST"), {"value"});
  };
  EXPECT_EQ(host(Wrap({.docker_socket = false})), "none");
  EXPECT_EQ(host(Wrap({.docker_socket = true})), "");
  Put(folder_ / "shim.toml", "docker-host = 'tcp://127.0.0.1'");
  EXPECT_EQ(host(Wrap({.config_file = folder_ / "shim.toml", .docker_socket = false})), "");
}

TEST_F(FolderTest, WrappingAgainRenewsAndKeepsItsOptions) {
  Put(folder_ / "shim.toml", "order = 'plugin'\r\n[plugin]\r\nmounts = ['/etc/a:/a:ro']\r\n");
  const Json first = Wrap({.profile = "nfs",
                           .config_file = folder_ / "shim.toml",
                           .settings = {"LEVEL=1"},
                           .docker_socket = false});
  ASSERT_EQ(first["mounts"].size(), 1);
  EXPECT_EQ(first["mounts"][0]["options"], (Words{"rbind", "ro"}));
  Put(source_ + "/rootfs/.csi-shim/csi-shim", "an older shim");
  EXPECT_EQ(Wrap(), first);
  EXPECT_GT(std::filesystem::file_size(source_ + "/rootfs/.csi-shim/csi-shim"), 1000);
  EXPECT_THAT(Slurp(source_ + "/rootfs/.csi-shim/config.toml"), HasSubstr("order = 'plugin'"));

  Json changed = Wrap({.mounts = {"/etc/b:/a"}, .settings = {"LEVEL=2"}, .docker_socket = true});
  EXPECT_EQ(FindBy(changed["env"], "name", "LEVEL")->at("value"), "2");
  EXPECT_EQ(changed["mounts"][0]["source"], "/etc/b");
  EXPECT_EQ(changed["mounts"].size(), 2);
}

TEST_F(FolderTest, AProgramIsFoundThroughThePathAndLinks) {
  std::filesystem::create_directories(source_ + "/rootfs/usr");
  std::filesystem::create_symlink("../bin", source_ + "/rootfs/usr/sbin");
  std::filesystem::create_symlink("/usr/sbin/plugin", source_ + "/rootfs/bin/nfsplugin");
  Configure(R"({"entrypoint": ["nfsplugin"]})");
  Json config = Wrap();
  EXPECT_EQ(FindBy(config["env"], "name", "CSI_SHIM_PROFILE")->at("value"), "nfs");
}

TEST_F(FolderTest, ABadSourceIsNamedAndNothingIsWritten) {
  Configure(R"({"interface": {"types": ["docker.volumedriver/1.0"]}})");
  EXPECT_THAT(Refusal(), HasSubstr("it is no CSI plugin"));
  Configure(R"({"entrypoint": ["/bin/start"]})");
  EXPECT_THAT(Refusal(), HasSubstr("/bin/start is missing or not executable"));
  std::filesystem::create_symlink("start", source_ + "/rootfs/bin/start");
  EXPECT_THAT(Refusal(), HasSubstr("/bin/start is missing or not executable"));
  Put(source_ + "/rootfs/bin/start", "#!/bin/plugin\r\n", 0755);
  EXPECT_THAT(Refusal(), HasSubstr("Windows line ends"));
  Put(source_ + "/rootfs/bin/start", "#!/bin/plugin -e\n", 0755);
  Put(source_ + "/rootfs/bin/plugin", NativeProgram().replace(18, 1, 1, 22), 0755);
  EXPECT_THAT(Refusal(), HasSubstr("it is for s390x, and this csi-shim is for"));
  std::filesystem::remove_all(source_ + "/rootfs");
  EXPECT_THAT(Refusal(), HasSubstr("it has no rootfs/"));
}

TEST_F(FolderTest, AWrongCallIsNamed) {
  EXPECT_THAT(Refusal({.profile = "nsf"}), HasSubstr("unknown profile"));
  EXPECT_THAT(Refusal({.mounts = {"data"}}), HasSubstr("--mount: \"data\": expected"));
  EXPECT_THAT(Refusal({.settings = {"CSI_SHIM_ORDER=fast"}}), HasSubstr("expected one of"));
  EXPECT_THAT(Refusal({.words = {"-v"}}), HasSubstr("are for an image"));
  for (const Request& request :
       {Request{.source = source_, .output = source_},
        Request{.source = source_, .output = source_ + "/rootfs/new"},
        Request{.source = source_, .name = "Upper", .output = folder_ / "new"}}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Do(request))) << request.output;
  }
}

TEST_F(FolderTest, ASecretInTheFenceUrlDoesNotBecomePartOfThePlugin) {
  const std::string preset = "CSI_SHIM_FENCE_URL=https://";
  for (const char* url : {"host/?token=hunter2", "me:hunter2@host/", "host/hunter2hunter2"}) {
    const std::string refusal = Refusal({.settings = {preset + url}});
    EXPECT_THAT(refusal, HasSubstr("fence-url may hold a token"));
    EXPECT_THAT(refusal, testing::Not(HasSubstr("hunter2")));
  }
  EXPECT_THAT(http::Dump(Wrap({.settings = {preset + "host/fence"}})), HasSubstr("host/fence"));
}

TEST(Progress, IsToldOnlyOfALargeCopy) {
  std::ostringstream told;
  const Console console{told, told};
  Progress progress(console, "Reading x", 250 << 20);
  for (int i = 0; i < 250; ++i) progress.Add(1 << 20);
  EXPECT_EQ(told.str(), "Reading x: 100 of 250 MiB\nReading x: 200 of 250 MiB\n");
}

}  // namespace
}  // namespace shim::wrap
