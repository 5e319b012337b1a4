#include "lib/os/mounts.h"

#include <gtest/gtest.h>

#include "core/model/mounts.h"

namespace shim::os {
namespace {

constexpr std::string_view kTable =
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "30 22 8:1 /lib /data rw shared:4 master:1 - ext4 /dev/sda1 rw\n"
    "31 30 0:45 /a\\040b//deleted /data/x\\012y\\134 rw - tmpfs  rw\n";

TEST(Mounts, UndoTheKernelsEscapes) {
  const core::MountTable table = *ParseMounts(kTable);
  ASSERT_EQ(table.size(), 3U);
  EXPECT_EQ(table[2].id, 31);
  EXPECT_EQ(table[2].parent_id, 30);
  EXPECT_EQ(table[2].device, "0:45");
  EXPECT_EQ(table[2].root, "/a b");
  EXPECT_EQ(table[2].path, "/data/x\ny\\");
}

TEST(Mounts, WithACutLineAreNoTable) {
  EXPECT_FALSE(ParseMounts(kTable.substr(0, 55)).ok());
  EXPECT_FALSE(ParseMounts("x 1 8:1 / / rw - ext4 a rw\n").ok());
}

TEST(Mounts, AreSharedByTheNearestOne) {
  EXPECT_TRUE(*IsShared(kTable, "/data/published"));
  EXPECT_FALSE(*IsShared(kTable, "/database"));
}

TEST(Mounts, OfThisProcessCanBeRead) { EXPECT_FALSE(ReadMounts()->empty()); }

}  // namespace
}  // namespace shim::os
