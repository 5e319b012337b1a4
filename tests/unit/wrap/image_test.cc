#include "commands/wrap/image.h"

#include "fixture.h"

namespace shim::wrap {
namespace {

constexpr char kEndpoint[] = "unix:///run/docker/plugins/csi.sock";

Json ImageConfig(const std::string& image, const std::string& profile, const Words& words = {}) {
  config::PluginFacts facts;
  EXPECT_TRUE(config::ReadPluginFacts(config::ReadProfile(profile).value(), facts).ok());
  return ConfigForImage(Parse(image), facts, words).value();
}

TEST(Image, WordsFollowTheEntrypoint) {
  const Json both = Parse(R"({"Entrypoint": ["/p"], "Cmd": ["--help"]})");
  EXPECT_EQ(CommandOf(both, {}), (Words{"/p", "--help"}));
  EXPECT_EQ(CommandOf(both, {"-v"}), (Words{"/p", "-v"}));
  const Json bare = Parse(R"({"Entrypoint": null, "Cmd": ["/p"]})");
  EXPECT_EQ(CommandOf(bare, {"-v"}), (Words{"/p", "-v"}));
  EXPECT_EQ(CommandOf(bare, {"/other"}), Words{"/other"});
  EXPECT_TRUE(absl::IsInvalidArgument(ConfigForImage(Json(), {}, {"-v"}).status()));
}

TEST(Image, AProfileAddsTheFlagsThatTheUserLeftOut) {
  const std::string image = R"({"Entrypoint": ["/p"]})";
  EXPECT_EQ(ImageConfig(image, "nfs")["entrypoint"],
            (Words{"/p", std::string("--endpoint=") + kEndpoint, "--nodeid={node-id}"}));
  EXPECT_EQ(ImageConfig(image, "nfs",
                        {"-nodeid", "a", "--endpoint", "unix://csi/csi.sock"})["entrypoint"],
            (Words{"/p", "-nodeid", "a", "--endpoint", kEndpoint}));
}

TEST(Image, AnEndpointThatIsNoSocketStays) {
  const Words command = {"/p", "--endpoint=https://s3.example"};
  EXPECT_EQ(ConfigForImage(Json(), {}, command).value()["entrypoint"], command);
}

TEST(Image, ItsVariablesBecomeSettingsButForTheSocket) {
  Json config = ImageConfig(R"({"Cmd": ["/p"], "Env": ["A=b=c", "CSI_ENDPOINT=/x"]})", "hetzner");
  EXPECT_EQ(*FindBy(config["env"], "name", "A"),
            Parse(R"({"name": "A", "value": "b=c", "settable": ["value"]})"));
  EXPECT_EQ(FindBy(config["env"], "name", "CSI_ENDPOINT")->at("value"), kEndpoint);
  EXPECT_FALSE(FindBy(config["env"], "name", "HCLOUD_TOKEN")->contains("value"));
  EXPECT_EQ(FindBy(config["env"], "name", "HCLOUD_VOLUME_DEFAULT_LOCATION"), nullptr);
  EXPECT_EQ(config["linux"]["allowAllDevices"], true);
  EXPECT_EQ(config["mounts"][0]["source"], "/dev");
}

TEST(Image, EveryProfileGivesAConfigThatDockerReads) {
  for (const std::string& profile : config::ProfileNames()) {
    const Json config = ImageConfig(R"({"Entrypoint": ["/p"]})", profile);
    EXPECT_EQ(ParsePluginConfig(http::Dump(config), profile).status(), absl::OkStatus());
  }
}

}  // namespace
}  // namespace shim::wrap
