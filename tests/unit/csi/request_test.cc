#include "proxy/csi/request.h"

#include <gmock/gmock.h>

namespace shim::csi {
namespace {

using core::Method;
using testing::HasSubstr;
using testing::Not;

std::string TextOf(const core::Request& request) {
  return Build(request).message->ShortDebugString();
}

TEST(OwnRequests, AnExpandSaysThatAVolumeHasNoFileSystem) {
  for (const Method method : {Method::kControllerExpand, Method::kNodeExpand}) {
    EXPECT_THAT(TextOf({.method = method, .volume_id = "v", .block = true}),
                HasSubstr("volume_capability { block { }"));
    EXPECT_THAT(TextOf({.method = method, .volume_id = "v"}), Not(HasSubstr("block")));
  }
}

TEST(OwnRequests, ASnapshotHasItsOptions) {
  EXPECT_THAT(TextOf({.method = Method::kCreateSnapshot, .parameters = {{"clusterID", "c"}}}),
              HasSubstr(R"(parameters { key: "clusterID" value: "c" })"));
}

}  // namespace
}  // namespace shim::csi
