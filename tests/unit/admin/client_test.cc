#include "proxy/admin/client.h"

#include <gmock/gmock.h>

#include "lib/os/file.h"
#include "lib/rpc/server.h"
#include "proxy/admin/sockets.h"

namespace shim::admin {
namespace {

// What a command of version 2.0 hears from a shim of that version.
api::Report ReportOf(const std::string& version) {
  api::Report report;
  report.add_shims()->set_version(version);
  report.add_volumes()->set_name("data");
  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const auto server = rpc::Server::Listen(
      SocketsIn(folder.path())[0].socket,
      [&](const auto& call) { call->Answer({.body = report.SerializeAsString()}); });
  Client::SetOwnVersion("2.0");
  return Client::AllIn(folder.path()).value().at(0).Describe().value();
}

TEST(AdminClient, AShimOfAnotherVersionIsHeardWithANotice) {
  EXPECT_EQ(ReportOf("2.0").notices_size(), 0);
  for (const auto& [version, words] :
       std::map<std::string, std::string>{{"3.0", "3.0"}, {"", "an older version"}}) {
    const api::Report report = ReportOf(version);
    EXPECT_EQ(report.volumes_size(), 1);
    ASSERT_EQ(report.notices_size(), 1);
    EXPECT_THAT(report.notices(0).text(), testing::HasSubstr(words + " and this command is 2.0"));
    EXPECT_FALSE(report.notices(0).problem());
  }
}

}  // namespace
}  // namespace shim::admin
