#include "lib/tar/tar.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::tar {
namespace {

// Each file holds as many x as its size says.
Tree TreeOf(const std::vector<Entry>& entries) {
  return [entries](const Visitor& visit) {
    for (const Entry& entry : entries) {
      RETURN_IF_ERROR(visit(entry, TextSource(std::string(entry.size, 'x'))));
    }
    return absl::OkStatus();
  };
}

absl::Status Pack(const Tree& tree, std::string& bytes) {
  return WriteArchive(tree, [&](std::string_view piece) {
    bytes += piece;
    return absl::OkStatus();
  });
}

absl::Status Unpack(const std::string& bytes, const std::string& folder) {
  return WriteFolder([&](const Visitor& visit) { return ReadArchive(TextSource(bytes), visit); },
                     folder);
}

TEST(Tar, ATreeSurvivesFolderAndArchive) {
  const auto first = os::TemporaryFolder::Make();
  const auto second = os::TemporaryFolder::Make();
  const std::string odd = "bin/caf\xC3\xA9 \xFF\n" + std::string(150, 'n');
  const Tree tree = TreeOf({{.path = "bin", .mode = S_IFDIR | 01777},
                            {.path = odd, .mode = S_IFREG | 04755, .size = 200000, .modified = 99},
                            {.path = "bin/same", .mode = S_IFREG, .hardlink = odd},
                            {.path = "sh", .mode = S_IFLNK | 0777, .symlink = "/bin/same"}});
  ASSERT_EQ(WriteFolder(tree, first->path()), absl::OkStatus());
  std::string bytes;
  ASSERT_EQ(Pack([&](const Visitor& visit) { return ReadFolder(first->path(), visit); }, bytes),
            absl::OkStatus());
  ASSERT_EQ(Unpack(bytes, second->path()), absl::OkStatus());

  struct stat info {};
  ASSERT_EQ(stat((*second / odd).c_str(), &info), 0);
  EXPECT_EQ(info.st_mode, S_IFREG | 04755);
  EXPECT_EQ(info.st_nlink, 2);
  EXPECT_EQ(info.st_mtime, 99);
  EXPECT_TRUE(*os::ReadFile(*second / "bin/same", 1 << 20) == std::string(200000, 'x'));
  EXPECT_EQ(std::filesystem::read_symlink(*second / "sh"), "/bin/same");
  ASSERT_EQ(stat((*second / "bin").c_str(), &info), 0);
  EXPECT_EQ(info.st_mode, S_IFDIR | 01777);
}

TEST(Tar, NothingIsWrittenOutsideTheFolder) {
  const auto outside = os::TemporaryFolder::Make();
  ASSERT_TRUE(os::ReplaceFile(*outside / "file", "mine").ok());
  const Entry link{.path = "link", .mode = S_IFLNK | 0777, .symlink = outside->path()};
  for (const Entry& entry :
       {Entry{.path = "../file", .mode = S_IFREG | 0644, .size = 1},
        Entry{.path = "link/file", .mode = S_IFREG | 0644, .size = 1},
        Entry{.path = "second", .mode = S_IFREG | 0644, .hardlink = "link/file"}}) {
    const auto folder = os::TemporaryFolder::Make(outside->path());
    std::string bytes;
    ASSERT_TRUE(Pack(TreeOf({link, entry}), bytes).ok());
    EXPECT_TRUE(absl::IsDataLoss(Unpack(bytes, folder->path()))) << entry.path;
    EXPECT_EQ(*os::ReadFile(*outside / "file", 10), "mine");
  }
}

TEST(Tar, ACutOrForeignArchiveIsAnError) {
  std::string bytes;
  ASSERT_TRUE(Pack(TreeOf({{.path = "a", .mode = S_IFREG | 0644, .size = 5000}}), bytes).ok());
  for (const std::string& bad : {bytes.substr(0, 3000), std::string(2000, '?')}) {
    EXPECT_TRUE(absl::IsDataLoss(Unpack(bad, os::TemporaryFolder::Make()->path())));
  }
}

TEST(Tar, AFileThatChangesSizeIsAnError) {
  const Tree shrunk = [](const Visitor& visit) {
    return visit({.path = "log", .mode = S_IFREG | 0644, .size = 9}, TextSource("short"));
  };
  std::string bytes;
  EXPECT_EQ(Pack(shrunk, bytes).message(), "log changed while it was read");
  EXPECT_EQ(bytes, "");
}

}  // namespace
}  // namespace shim::tar
