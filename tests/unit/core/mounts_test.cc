#include "core/model/mounts.h"

#include <gmock/gmock.h>

namespace shim::core {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

MountTable With(MountTable mounts) {
  mounts.push_back({1, 0, "8:1", "/", "/"});
  return mounts;
}

TEST(IsMounted, TakesWholeComponents) {
  const MountTable table = With({{2, 1, "8:16", "/", "/data/staged/abc/inner"}});
  EXPECT_TRUE(IsMounted(table, "/data/staged/abc"));
  EXPECT_FALSE(IsMounted(table, "/data/staged/ab"));
  EXPECT_FALSE(IsMounted(table, ""));
}

TEST(PublishesOf, FindsBindMountsOfTheStageAnywhere) {
  const MountTable table = With({{2, 1, "8:16", "/", "/s"},
                                 {3, 1, "8:16", "/sub", "/elsewhere"},
                                 {4, 1, "8:32", "/", "/other"}});
  EXPECT_THAT(PublishesOf(table, "/s", {}), ElementsAre("/elsewhere"));
}

TEST(PublishesOf, FindsABlockVolumeByItsName) {
  const MountTable table = With({{2, 1, "0:5", "/sdb", "/csi/per-alloc/1/db/rw"}});
  EXPECT_THAT(PublishesOf(table, "/csi/staging/db/rw", {}), ElementsAre("/csi/per-alloc/1/db/rw"));
  EXPECT_THAT(PublishesOf(table, "/csi/staging/logs/rw", {}), IsEmpty());
}

TEST(PublishesOf, LeavesOutAnotherVolumeOnTheSameShare) {
  const MountTable table = With({{2, 1, "0:50", "/", "/data/staged/a"},
                                 {3, 1, "0:50", "/", "/data/staged/b"},
                                 {4, 1, "0:50", "/", "/data/published/b"}});
  EXPECT_THAT(PublishesOf(table, "/data/staged/a", {}), IsEmpty());
  EXPECT_THAT(PublishesOf(table, "/data/staged/b", {}), ElementsAre("/data/published/b"));
}

TEST(PublishesOf, LeavesOutTheStageSeenThroughPropagation) {
  const MountTable table = With({{2, 1, "8:1", "/", "/host"},
                                 {3, 1, "8:16", "/", "/csi/staging/db/rw"},
                                 {4, 2, "8:16", "/", "/host/csi/staging/db/rw"}});
  EXPECT_THAT(PublishesOf(table, "/csi/staging/db/rw", {}), IsEmpty());
}

}  // namespace
}  // namespace shim::core
