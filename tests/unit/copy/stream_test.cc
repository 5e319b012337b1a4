#include "commands/copy/stream.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "commands/copy/files.h"
#include "commands/copy/protocol.h"
#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::copy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CopyTest : public testing::Test {
 protected:
  void SetUp() override {
    std::signal(SIGPIPE, SIG_IGN);
    ASSERT_TRUE(os::MakeFolders(source + "/folder").ok() && os::MakeFolders(target).ok());
    std::ofstream(source + "/folder/file") << "content";
  }

  // Gives the sender's outcome and the receiver's. `stranger` connects first, with another key.
  std::pair<absl::Status, absl::Status> Copy(
      const Say& on_sent = [](const std::string&) {}, bool stranger = false) {
    std::promise<std::string> port;
    auto received = std::async(std::launch::async, [&]() -> absl::Status {
      const auto on_port = [&](const std::string& number) { port.set_value(number); };
      ASSIGN_OR_RETURN(Channel channel, Channel::Accept("127.0.0.1", "key", on_port));
      RETURN_IF_ERROR(PrepareTarget(target));
      return Receive(target, channel, [](const std::string&) {});
    });
    const std::string address = "127.0.0.1:" + port.get_future().get();
    if (stranger) EXPECT_FALSE(Channel::Connect(address, "guess").ok());
    const auto send = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(Channel channel, Channel::Connect(address, "key"));
      return Send(source, channel, on_sent);
    };
    const absl::Status sent = send();
    return {sent, received.get()};
  }

  static struct stat Stat(const std::string& path) {
    struct stat info {};
    EXPECT_EQ(lstat(path.c_str(), &info), 0) << path;
    return info;
  }

  os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const std::string source = folder / "source";
  const std::string target = folder / "target";
  const std::string partial = absl::StrCat(target, "/", kPartial);
};

TEST_F(CopyTest, KeepsLinksHolesModesAndTimes) {
  std::ofstream(source + "/sparse").seekp(int64_t{1} << 33) << "end";
  ASSERT_EQ(link((source + "/folder/file").c_str(), (source + "/same").c_str()), 0);
  ASSERT_EQ(symlink("/etc", (source + "/out").c_str()), 0);
  ASSERT_EQ(chmod(source.c_str(), 02750), 0);
  ASSERT_TRUE(os::MakeFolders(source + "/lost+found").ok());
  EXPECT_EQ(Copy(), std::pair(absl::OkStatus(), absl::OkStatus()));
  EXPECT_THAT(os::List(target), ElementsAre("folder", "out", "same", "sparse"));
  EXPECT_EQ(os::ReadFile(target + "/same", 100).value(), "content");
  EXPECT_EQ(Stat(target + "/same").st_ino, Stat(target + "/folder/file").st_ino);
  EXPECT_LT(Stat(target + "/sparse").st_blocks, 1000);
  for (const char* path : {"", "/folder", "/out", "/sparse"}) {
    EXPECT_EQ(Stat(target + path).st_mode, Stat(source + path).st_mode) << path;
    EXPECT_EQ(Stat(target + path).st_mtim.tv_nsec, Stat(source + path).st_mtim.tv_nsec) << path;
  }
}

TEST_F(CopyTest, AStrangerGetsNothingAndKeepsNobodyOut) {
  EXPECT_TRUE(Copy([](const std::string&) {}, /*stranger=*/true).second.ok());
}

TEST_F(CopyTest, ASourceThatChangesNeverShowsInTheTarget) {
  const auto [sent, received] = Copy([&](const std::string&) { std::ofstream(source + "/late"); });
  EXPECT_THAT(sent.message(), HasSubstr("has written to the source"));
  EXPECT_TRUE(absl::IsAborted(received));
  EXPECT_THAT(os::List(target), ElementsAre(kPartial));
  EXPECT_TRUE(Copy().second.ok());
  EXPECT_THAT(os::List(target), ElementsAre("folder", "late"));
}

TEST_F(CopyTest, ASecondTryRemovesOnlyWhatTheFirstHasMoved) {
  ASSERT_TRUE(os::MakeFolders(absl::StrCat(partial, "/", kMoved, "/ours")).ok());
  std::ofstream(target + "/ours") << "text";
  std::ofstream(target + "/.theirs") << "text";
  EXPECT_TRUE(absl::IsFailedPrecondition(PrepareTarget(target)));
  EXPECT_THAT(os::List(target), ElementsAre(kPartial, ".theirs", "ours"));
  unlink((target + "/.theirs").c_str());
  EXPECT_TRUE(PrepareTarget(target).ok());
  EXPECT_THAT(os::List(target), ElementsAre(kPartial));
}

TEST_F(CopyTest, ATargetWithDataIsLeftAsItIs) {
  std::ofstream(target + "/.theirs") << "text";
  EXPECT_TRUE(absl::IsAlreadyExists(PrepareTarget(target)));
  EXPECT_THAT(os::List(target), ElementsAre(".theirs"));
}

TEST_F(CopyTest, TheCheckNamesWhatTheStorageHasLost) {
  File file = Describe(source, "/folder/file").value();
  const auto ignore = [](int64_t, std::string_view) { return absl::OkStatus(); };
  file.set_checksum(ReadContent(source, file, ignore).value());
  EXPECT_TRUE(Check(source, file).ok());
  std::ofstream(source + "/folder/file") << "contend";
  ASSERT_TRUE(Apply(source, file).ok());
  EXPECT_THAT(Check(source, file).message(), HasSubstr("the content of /folder/file"));
  file.set_user(file.user() + 1);
  EXPECT_THAT(Check(source, file).message(), HasSubstr("the owner of /folder/file"));
}

}  // namespace
}  // namespace shim::copy
