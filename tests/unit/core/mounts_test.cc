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

std::vector<std::string> PublishesOf(const MountTable& table, const std::string& staging_path,
                                     const std::set<std::string>& foreign) {
  return core::PublishesOf(table, {{"staged", "published", 1}, {"staging", "per-alloc", 2}},
                           staging_path, foreign);
}

TEST(PublishesOf, IsNotMisledByAFolderCalledStaging) {
  for (const std::string base : {"/srv/staging/csi", "/srv/staging", "/data/staged"}) {
    for (const char* space : {"", "/default", "/staging"}) {
      const std::string stage = base + "/staging" + space + "/db/rw";
      const std::string publish = base + "/per-alloc/1/db/rw";
      EXPECT_THAT(
          PublishesOf(With({{2, 1, "8:16", "/", stage}, {3, 1, "8:16", "/", publish}}), stage, {}),
          ElementsAre(publish))
          << stage;
      EXPECT_THAT(PublishesOf(With({{3, 1, "0:5", "/sdb", publish}}), stage, {}),
                  ElementsAre(publish))
          << stage;
      EXPECT_THAT(PublishesOf(With({{2, 1, "8:16", "/", stage}}), stage, {}), IsEmpty()) << stage;
    }
  }
}

TEST(PathLayout, GivesTheBaseNearestThePathsEndFirst) {
  EXPECT_THAT(
      (PathLayout{"staging", "per-alloc", 2}).BasesOf("/srv/staging/csi/staging/staging/rw"),
      ElementsAre("/srv/staging/csi", "/srv"));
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

TEST(OwnFileSystem, IsADiskThatOnlyTheVolumeHas) {
  const std::set<std::string> paths = {"/staged/v", "/published/v"};
  const Mount stage = {2, 1, "8:16", "/", "/staged/v"};
  const Mount publish = {3, 1, "8:16", "/", "/published/v"};
  EXPECT_THAT(OwnFileSystem(With({stage, publish}), paths),
              testing::Optional(testing::AnyOfArray(paths)));
  // The same mount, seen again through the host's root.
  EXPECT_EQ(
      OwnFileSystem(
          With({stage, {4, 1, "8:1", "/", "/host"}, {5, 4, "8:16", "/", "/host/staged/v"}}), paths),
      "/staged/v");

  // A folder of the host's disk, that whole disk, a disk that serves more, and an NFS share.
  EXPECT_FALSE(OwnFileSystem(With({{2, 1, "8:1", "/srv/v", "/staged/v"}}), paths));
  EXPECT_FALSE(OwnFileSystem(With({{2, 1, "8:1", "/", "/staged/v"}}), paths));
  EXPECT_FALSE(OwnFileSystem(With({stage, {4, 1, "8:16", "/sub", "/published/other"}}), paths));
  EXPECT_FALSE(OwnFileSystem(With({{2, 1, "0:52", "/", "/staged/v"}}), paths));
  // Something else is mounted over it.
  EXPECT_FALSE(OwnFileSystem(With({stage, {4, 2, "8:1", "/srv", "/staged/v"}}), paths));
}

}  // namespace
}  // namespace shim::core
