#include "engines/nomad/api/task.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/os/file.h"

namespace shim::nomad_api {
namespace {

TEST(NomadTask, FindsItsPluginInTheMountTable) {
  const core::MountTable mounts = {
      {.root = "/", .path = "/"},
      {.root = "/opt/nomad/data/client/csi/plugins/5f3a", .path = "/csi"},
      {.root = "/opt/nomad/data/client/csi/node/aws.ebs", .path = "/var/base"}};
  const std::optional<PluginFolder> folder = FindPluginFolder(mounts);
  ASSERT_TRUE(folder.has_value());
  EXPECT_EQ(folder.value_or(PluginFolder()).plugin, "aws.ebs");
  EXPECT_EQ(folder.value_or(PluginFolder()).role, nomad::Deployment::Role::kNode);
  EXPECT_EQ(StateDir({}, mounts), "/var/base/.csi-shim");
}

TEST(NomadTask, WithoutAContainerItsStateOutlivesTheAllocation) {
  EXPECT_EQ(StateDir({{"CSI_ENDPOINT", "unix:///srv/client/csi/plugins/5f3a/csi.sock"},
                      {"NOMAD_NAMESPACE", "default"},
                      {"NOMAD_JOB_ID", "nfs"},
                      {"NOMAD_GROUP_NAME", "node"},
                      {"NOMAD_TASK_NAME", "plugin"}},
                     {}),
            "/srv/client/csi/tasks/default-nfs-node-plugin/.csi-shim");
  EXPECT_EQ(StateDir({{"CSI_ENDPOINT", "unix:///csi/csi.sock"}}, {}), "");
}

TEST(NomadTask, WithoutAContainerItKeepsAFolderThatIsNotNamedForItsGroup) {
  const os::TemporaryFolder client = *os::TemporaryFolder::Make();
  const std::string earlier = client / "csi/tasks/default-nfs-plugin/.csi-shim";
  ASSERT_TRUE(os::MakeFolders(earlier).ok());
  EXPECT_EQ(StateDir({{"CSI_ENDPOINT", "unix://" + (client / "csi/plugins/5f3a/csi.sock")},
                      {"NOMAD_NAMESPACE", "default"},
                      {"NOMAD_JOB_ID", "nfs"},
                      {"NOMAD_GROUP_NAME", "node"},
                      {"NOMAD_TASK_NAME", "plugin"}},
                     {}),
            earlier);
}

TEST(NomadTask, HasNoDefaultAddress) {
  EXPECT_THAT(AccessFrom({{"NOMAD_TOKEN", "t"}}).endpoint.status().ToString(),
              testing::HasSubstr("NOMAD_ADDR is not set"));
}

TEST(NomadTask, AlwaysVerifiesTheServer) {
  const Access access = AccessFrom({{"NOMAD_ADDR", "https://127.0.0.1:4646"},
                                    {"NOMAD_CACERT", "ca.pem"},
                                    {"NOMAD_CLIENT_KEY", "key.pem"},
                                    {"NOMAD_SKIP_VERIFY", "true"}});
  ASSERT_TRUE(access.endpoint.ok());
  const http::Tls tls = access.endpoint->tls.value_or(http::Tls());
  EXPECT_TRUE(tls.verify);
  EXPECT_EQ(tls.ca_file, "ca.pem");
  EXPECT_EQ(tls.key_file, "key.pem");
}

TEST(NomadOperator, ConnectsAsNomadsOwnCommandDoes) {
  EXPECT_EQ(OperatorAccess({}).endpoint->ToString(), "http://127.0.0.1:4646");
  EXPECT_EQ(OperatorAccess({{"NOMAD_HTTP_AUTH", "me"}}).basic_auth, "me:");
  const Access access = OperatorAccess({{"NOMAD_ADDR", "https://me:p%40ss@a/nomad"},
                                        {"NOMAD_REGION", "west"},
                                        {"NOMAD_SKIP_VERIFY", "1"}});
  ASSERT_TRUE(access.endpoint.ok());
  EXPECT_EQ(access.endpoint->ToString(), "https://a:443/nomad");
  EXPECT_FALSE(access.endpoint->tls.value_or(http::Tls()).verify);
  EXPECT_EQ(access.basic_auth, "me:p@ss");
  EXPECT_EQ(access.region, "west");
}

}  // namespace
}  // namespace shim::nomad_api
