#include "commands/wrap/requirements.h"

#include "commands/wrap/recipe.h"
#include "fixture.h"

namespace shim::wrap {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr char kStrategy[] = "FILESYSTEM_TYPE_DETECTION_STRATEGY";

// What the first release made of democratic-csi's image.
constexpr char kOldImage[] = R"({
  "documentation": "Made by csi-shim wrap",
  "entrypoint": ["/bin/plugin", "--server-socket=unix:///run/docker/plugins/csi.sock",
                 "--csi-name=mine", "--driver-config-file=/etc/democratic-csi/driver.yaml"],
  "interface": {"socket": "csi.sock", "types": ["docker.csinode/1.0"]},
  "env": [{"name": "CSI_NODE_ID", "value": "chosen", "settable": ["value"]}],
  "mounts": [{"name": "democratic-csi", "type": "bind", "source": "/srv/driver",
              "destination": "/etc/democratic-csi", "options": ["rbind", "ro"]},
             {"name": "dev", "type": "bind", "source": "/dev", "destination": "/dev"}],
  "linux": {"capabilities": ["CAP_SYS_ADMIN", "CAP_DAC_READ_SEARCH"], "allowAllDevices": true}})";

class RequirementsTest : public WrapTest {
 protected:
  void WrappedByTheFirstRelease(const Words& settings = {}) const {
    const Json recipe = {
        {"original", Parse(kOldImage)}, {"profile", "democratic-csi"}, {"config", ""},
        {"docker_socket", true},        {"name", "old:latest"},        {"settings", settings}};
    Put(source_ + "/rootfs/.csi-shim/recipe.json", http::Dump(recipe));
  }

  Json Wrap(const Options& options = {}) {
    const std::string output = source_ + "+";
    EXPECT_EQ(Do({.source = source_, .output = output, .options = options}), absl::OkStatus());
    source_ = output;
    return Parse(Slurp(output + "/config.json"));
  }

  static std::string ValueOf(Json config, const std::string& name) {
    const Json* variable = FindBy(config["env"], "name", name);
    return variable == nullptr ? "" : http::Text(*variable, {"value"});
  }

  // As Docker describes a plugin with that config.
  static Words Lacking(const Json& config, const Words& settings = {}) {
    Words names;
    const Json plugin = {{"Config", config}, {"Settings", {{"Env", settings}}}};
    for (const Gap& gap : GapsOf(plugin, ProfileSetIn(plugin))) {
      if (gap.requirement.danger.empty()) continue;
      names.push_back(gap.requirement.Name() + (gap.overridden ? " overridden" : ""));
    }
    return names;
  }
};

TEST_F(RequirementsTest, EveryPluginMayGrowExt4UnlessTheOperatorObjects) {
  Configure(R"({"linux": {"allowAllDevices": true}})");
  EXPECT_EQ(Wrap()["linux"]["capabilities"], Words{"CAP_SYS_RESOURCE"});
  Put(folder_ / "omit.toml", "[plugin]\nomit = ['CAP_SYS_RESOURCE']");
  const Json without = Wrap({.config_file = folder_ / "omit.toml"});
  EXPECT_THAT(http::Texts(without, {"linux", "capabilities"}), IsEmpty());
  EXPECT_THAT(Lacking(without), IsEmpty());
}

TEST_F(RequirementsTest, AnOldPluginGetsTodaysProfileAndKeepsItsOperatorsChoices) {
  WrappedByTheFirstRelease();
  Json config = Wrap();
  EXPECT_EQ(ValueOf(config, kStrategy), "blkid");
  EXPECT_EQ(FindBy(config["mounts"], "destination", "/sys")->at("options"), (Words{"rbind", "rw"}));
  EXPECT_THAT(http::Texts(config, {"linux", "capabilities"}), Contains("CAP_SYS_RESOURCE"));
  EXPECT_THAT(http::Texts(config, {"entrypoint"}), Contains("--csi-version=1.5.0"));
  EXPECT_THAT(said_.str(),
              HasSubstr("Adding the variable FILESYSTEM_TYPE_DETECTION_STRATEGY=blkid"));

  EXPECT_EQ(ValueOf(config, "CSI_NODE_ID"), "chosen");
  EXPECT_EQ(config["mounts"][0]["source"], "/srv/driver");
  EXPECT_THAT(http::Texts(config, {"entrypoint"}), Not(Contains("--csi-name=org.democratic-csi")));
  EXPECT_EQ(Wrap(), config);
}

TEST_F(RequirementsTest, WhatAPluginLacksIsNamedUntilItIsWrappedAgain) {
  Json old = Parse(kOldImage);
  AddSetting(old, "CSI_SHIM_PROFILE=democratic-csi");
  EXPECT_THAT(Lacking(old), ElementsAre(kStrategy, "/sys", "CAP_SYS_RESOURCE"));
  WrappedByTheFirstRelease();
  const Json renewed = Wrap();
  EXPECT_THAT(GapsOf({{"Config", renewed}}, "democratic-csi"), IsEmpty());
  for (const std::string value : {"=lsblk", "="})
    EXPECT_EQ(Lacking(renewed, {kStrategy + value}), Words{kStrategy + std::string(" overridden")});
}

TEST_F(RequirementsTest, TheOperatorsValueStays) {
  WrappedByTheFirstRelease({kStrategy + std::string("=lsblk")});
  EXPECT_EQ(ValueOf(Wrap(), kStrategy), "lsblk");
}

TEST_F(RequirementsTest, APublishedPluginWithAStartScriptGetsOnlyWhatItNeedsForSafety) {
  Put(source_ + "/rootfs/app/bin/democratic-csi", "#!/bin/plugin\n", 0755);
  Configure(R"({"mounts": [{"type": "bind", "source": "/sys", "destination": "/sys",
                            "options": ["rbind", "ro"]}]})");
  Json config = Wrap();
  EXPECT_EQ(ValueOf(config, kStrategy), "blkid");
  EXPECT_EQ(config["mounts"][0]["options"], Words{"rbind"});
  EXPECT_EQ(FindBy(config["mounts"], "destination", "/etc/democratic-csi"), nullptr);
  EXPECT_EQ(config["entrypoint"].back(), "/bin/plugin");
}

TEST_F(RequirementsTest, AnOptionalMountFollowsTheHost) {
  Recipe recipe{.original = Parse(kOldImage), .profile = "democratic-csi"};
  ASSERT_TRUE(os::MakeFolders(folder_ / "with/run/udev").ok());
  ASSERT_EQ(FollowProfile({}, {}, folder_ / "with", recipe), absl::OkStatus());
  Json& mounts = recipe.original["mounts"];
  EXPECT_EQ(FindBy(mounts, "source", "/run/udev")->at("options"), (Words{"rbind", "ro"}));
  ASSERT_EQ(FollowProfile({}, {}, folder_ / "without", recipe), absl::OkStatus());
  EXPECT_EQ(FindBy(mounts, "source", "/run/udev"), nullptr);
}

TEST_F(RequirementsTest, AnOptionalFlagIsGivenOnlyToAVersionThatHasIt) {
  Put(source_ + "/rootfs/nfsplugin", NativeProgram() + "vol-stats-cache-expire-in-minutes", 0755);
  Configure(R"({"entrypoint": ["/nfsplugin"]})");
  const Json config = Wrap();
  EXPECT_EQ(config["entrypoint"].back(), "--vol-stats-cache-expire-in-minutes=1");
  EXPECT_THAT(http::Texts(config, {"entrypoint"}), Not(Contains(HasSubstr("use-tar"))));
  EXPECT_THAT(Lacking(config), IsEmpty());
}

TEST(Requirements, EachDangerOfAProfileNamesOne) {
  for (const std::string& profile : config::ProfileNames()) {
    config::PluginFacts facts = config::FactsOf(profile).value();
    for (const Requirement& one : RequirementsOf(Parse(kOldImage), facts))
      facts.dangers.erase(one.Name());
    EXPECT_THAT(facts.dangers, IsEmpty()) << profile;
  }
}

}  // namespace
}  // namespace shim::wrap
