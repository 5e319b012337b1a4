#include "lib/os/file.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "lib/base/text.h"

namespace shim::os {
namespace {

class Files : public testing::Test {
 protected:
  TemporaryFolder folder = *TemporaryFolder::Make();
};

TEST_F(Files, AreWrittenWholeAndPrivate) {
  ASSERT_TRUE(WriteFile(folder / "a", "old and long").ok());
  ASSERT_TRUE(WriteFile(folder / "a", "new").ok());
  EXPECT_EQ(*ReadFile(folder / "a", 3), "new");
  EXPECT_THAT(List(folder.path()), testing::ElementsAre("a"));
  struct stat facts = {};
  stat((folder / "a").c_str(), &facts);
  EXPECT_EQ(facts.st_mode & 0777U, 0600U);
}

TEST_F(Files, ThatAreMissingOrTooLargeAreToldApart) {
  EXPECT_TRUE(absl::IsNotFound(ReadFile(folder / "a", 9).status()));
  EXPECT_TRUE(absl::IsOutOfRange(ReadFile("/dev/zero", 100000).status()));
}

TEST_F(Files, FoldersAreMadeOrTheObstacleIsNamed) {
  EXPECT_TRUE(MakeFolders(folder / "a/b/c/").ok());
  EXPECT_TRUE(MakeFolders(folder / "a/b/c").ok());
  ASSERT_TRUE(WriteFile(folder / "file", "").ok());
  EXPECT_EQ(base::Why(MakeFolders(folder / "file")),
            "cannot create the folder " + folder / "file" + ": Not a directory");
  EXPECT_FALSE(MakeFolders(folder / "file/below").ok());
  EXPECT_FALSE(MakeFolders("").ok());
}

TEST_F(Files, ALockHasOneHolder) {
  absl::StatusOr<Descriptor> held = TryLock(folder / "lock");
  ASSERT_TRUE(held.ok());
  EXPECT_TRUE(IsLocked(folder / "lock"));
  EXPECT_TRUE(absl::IsUnavailable(TryLock(folder / "lock").status()));
  held->Close();
  EXPECT_FALSE(IsLocked(folder / "lock"));
  EXPECT_TRUE(TryLock(folder / "lock").ok());
}

TEST(Parent, IsTheFolderAbove) {
  EXPECT_EQ(Parent("/a/b"), "/a");
  EXPECT_EQ(Parent("/a//b/"), "/a");
  EXPECT_EQ(Parent("/a"), "/");
  EXPECT_EQ(Parent("/"), "/");
  EXPECT_EQ(Parent("a"), ".");
}

}  // namespace
}  // namespace shim::os
