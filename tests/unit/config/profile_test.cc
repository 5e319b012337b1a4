#include "proxy/config/profile.h"

#include <gtest/gtest.h>

#include "lib/os/file.h"
#include "proxy/config/settings.h"

namespace shim::config {
namespace {

TEST(Profiles, EachLoadsAndIsInTheManual) {
  const std::string page = *os::ReadFile(SOURCE_DIR "/docs/profiles.md", kMaxFileBytes);
  ASSERT_FALSE(ProfileNames().empty());
  for (const std::string& name : ProfileNames()) {
    EXPECT_EQ(Load({.flags = {{"profile", name}}}).status(), absl::OkStatus());
    EXPECT_NE(page.find("| `" + name + "` |"), std::string::npos) << name;
  }
}

TEST(Profiles, AreChosenByImageProgramOrName) {
  const std::map<std::string, std::string> cases = {
      {"hetznercloud/hcloud-csi-driver:v2.22.1", "hetzner"},
      {"/bin/hcloud-csi-driver-node", "hetzner"},
      {"org.democratic-csi.iscsi", "democratic-csi"},
      {"mirror.example:5000/sig-storage/nfsplugin@sha256:00", "nfs"},
      {"/smbplugin", "smb"},
      {"ebs.csi.aws.com", "aws-ebs"},
      {"cephcsi/cephcsi:v3.12.2", "ceph"},
      {"digitalocean/do-csi-plugin", "digitalocean"},
      {"linode/linode-blockstorage-csi-driver:v1.1.4", "linode"},
      {"seaweedfs-csi-driver", "seaweedfs"},
      {"csi.juicefs.com", "juicefs"},
      {"hostpath.csi.k8s.io", "hostpath"},
      {"example/my-nfsplugin:1", ""},
      {"nfsplugin/other", ""},
      {"", ""}};
  for (const auto& [plugin, profile] : cases) EXPECT_EQ(ProfileFor(plugin), profile) << plugin;
}

TEST(Profiles, KnowWhatTheirPluginsDoWithCopies) {
  const auto policy = [](const char* name) { return Load({.plugin_name = name})->policy; };
  for (const char* share : {"nfs.csi.k8s.io", "smb.csi.k8s.io"}) {
    EXPECT_EQ(policy(share).place_options, std::vector<std::string>{"subDir"});
    EXPECT_TRUE(policy(share).size_is_nominal);
  }
  EXPECT_EQ(policy("rbd.csi.ceph.com").snapshot_options, std::vector<std::string>{"clusterID"});
  EXPECT_TRUE(policy("csi.juicefs.com").hidden.snapshots);
  EXPECT_EQ(policy("csi.juicefs.com").confirm_imports, core::ImportCheck::kNothing);
}

TEST(Profiles, KnowWhereAPluginsAnswerMisleads) {
  const auto policy = [](const char* name) { return Load({.plugin_name = name})->policy; };
  for (const char* plugin : {"rbd.csi.ceph.com", "seaweedfs-csi-driver"})
    EXPECT_EQ(policy(plugin).confirm_imports, core::ImportCheck::kSingleNode) << plugin;
  for (const char* cloud : {"csi.hetzner.cloud", "dobs.csi.digitalocean.com"})
    EXPECT_TRUE(policy(cloud).names_are_shared) << cloud;
}

TEST(Profiles, AVariableThatProtectsDataNeedsAValue) {
  for (const std::string wrong : {"", "A", "A=", "=b"}) {
    PluginFacts facts;
    const Entry document = *ParseDocument("[plugin]\nenvironment = ['" + wrong + "']", "own.toml");
    EXPECT_EQ(ReadPluginFacts(document, facts).message(),
              "own.toml:2: environment: \"" + wrong + "\": expected NAME=value");
  }
}

TEST(Profiles, NoneSwitchesTheChoiceOff) {
  const Sources sources{.flags = {{"profile", "none"}}, .plugin_name = "csi.hetzner.cloud"};
  EXPECT_FALSE(Load(sources)->policy.detach_not_found_ok);
}

}  // namespace
}  // namespace shim::config
