#include "commands/verify/task.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "lib/os/file.h"

namespace shim::verify {
namespace {

// The parameter is whether the task is the script.
class TaskTest : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { ASSERT_EQ(chmod(volume_.path().c_str(), 0777), 0); }

  // `squashed` runs it as a user who cannot give files away.
  Finding Run(const Task& task, bool squashed = false, const char* path = "/usr/bin:/bin") const {
    const pid_t child = fork();
    if (child == 0) {
      if (squashed && geteuid() == 0 && setuid(65534) != 0) _exit(1);
      if (!GetParam())
        _exit(static_cast<int>(RunTask(task, volume_.path()).value_or(Finding::kUnusable)));
      const std::string script = "PATH=$1; exec 2>/dev/null; " + Script(task, volume_.path());
      execl("/bin/sh", "sh", "-c", script.c_str(), "sh", path, nullptr);
      _exit(1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || FindingOf(WEXITSTATUS(status))) << status;
    return FindingOf(WEXITSTATUS(status)).value_or(Finding::kNone);
  }

  static Finding Filled() { return geteuid() == 0 ? Finding::kNone : Finding::kHoldsNoOwners; }

  os::TemporaryFolder volume_ = *os::TemporaryFolder::Make();
};

TEST_P(TaskTest, SeesWhatWasLostOrChanged) {
  EXPECT_EQ(Run({"one"}), Finding::kMissing);
  EXPECT_EQ(Run({"", "one"}), Filled());
  EXPECT_EQ(Run({"one", "two"}), Finding::kNone);
  EXPECT_EQ(Run({"one", "three"}), Finding::kOtherText);
  EXPECT_EQ(Run({"two"}), Finding::kNone);
  ASSERT_EQ(chmod((volume_ / "csi-shim-verify.d").c_str(), 0755), 0);
  EXPECT_EQ(Run({"two", "three"}), Finding::kOwnersChanged);
  std::filesystem::remove(volume_ / "csi-shim-verify.d/file");
  EXPECT_EQ(Run({"three"}), Finding::kMissing);
}

TEST_P(TaskTest, StorageWithoutOwnersStillHoldsFiles) {
  EXPECT_EQ(Run({"", "one"}, /*squashed=*/true), Finding::kHoldsNoOwners);
  EXPECT_EQ(Run({"one"}, /*squashed=*/true), Finding::kNone);
}

TEST_P(TaskTest, WritesNothingAmongAUsersFiles) {
  for (const char* name : {"lost+found", ".snapshot", "#recycle", "rows"})
    ASSERT_TRUE(os::MakeFolders(volume_ / name).ok());
  EXPECT_EQ(Run({"", "one"}), Finding::kNotEmpty);
  EXPECT_EQ(os::List(volume_.path()).size(), 4);
  std::filesystem::remove(volume_ / "rows");
  EXPECT_EQ(Run({"", "one"}), Filled());
}

TEST_P(TaskTest, AShellAloneChecksTheText) {
  EXPECT_EQ(Run({"", "one"}, false, "/none"), GetParam() ? Finding::kNoTools : Filled());
  EXPECT_EQ(Run({"one"}, false, "/none"), Finding::kNone);
  EXPECT_EQ(Run({"two"}, false, "/none"), Finding::kOtherText);
}

INSTANTIATE_TEST_SUITE_P(ProgramAndScript, TaskTest, testing::Bool());

}  // namespace
}  // namespace shim::verify
