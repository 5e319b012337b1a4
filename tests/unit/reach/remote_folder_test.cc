#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "commands/reach/relay.h"
#include "relay.pb.h"

namespace shim::reach {
namespace {

using Reads = std::deque<absl::StatusOr<std::string>>;

class Scripted final : public http::Stream {
 public:
  explicit Scripted(Reads reads) : reads_(std::move(reads)) {}

  absl::Status Write(std::string_view /*bytes*/, absl::Duration /*timeout*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Read(absl::Duration /*timeout*/) override {
    if (reads_.empty()) return absl::UnavailableError("it has ended");
    absl::StatusOr<std::string> next = reads_.front();
    reads_.pop_front();
    return next;
  }

 private:
  Reads reads_;
};

std::string Greeting() { return absl::StrCat(kGreeting, "\n"); }

std::string Lines(const std::vector<std::string>& lines) {
  relay::Answer answer;
  answer.mutable_lines()->Add(lines.begin(), lines.end());
  return absl::Base64Escape(answer.SerializeAsString()) + "\n";
}

// As Nomad reports a relay that Docker has not started yet.
absl::Status EndedEarly() { return absl::AbortedError("it ended with status 0"); }

struct RemoteFolderTest : testing::Test {
  std::vector<Reads> relays;  // What each start gives. The last stands for all later ones.
  size_t starts = 0;
  std::shared_ptr<const Folder> folder = RemoteFolder("disks", "n1", [this] {
    return std::make_unique<Scripted>(relays[std::min(starts++, relays.size() - 1)]);
  });
};

TEST_F(RemoteFolderTest, StartsARelayAgainThatEndsBeforeItsGreeting) {
  relays = {{EndedEarly()}, {Greeting(), Lines({"/state", "/state/node.sock"})}};
  const auto clients = folder->Clients();
  ASSERT_TRUE(clients.ok()) << clients.status();
  EXPECT_EQ(clients->size(), 1);
  EXPECT_EQ(folder->path(), "/state");
  EXPECT_EQ(starts, 2);
}

TEST_F(RemoteFolderTest, GivesUpOnARelayThatNeverGreets) {
  relays = {{EndedEarly()}};
  EXPECT_EQ(folder->Clients().status(), EndedEarly());
  EXPECT_EQ(starts, 5);
}

// A question may be a release, which must not be sent twice unasked.
TEST_F(RemoteFolderTest, DoesNotRepeatAQuestionWhoseRelayHasEnded) {
  relays = {{Greeting(), EndedEarly()}, {Greeting(), Lines({"/state"})}};
  EXPECT_FALSE(folder->Clients().ok());
  EXPECT_EQ(starts, 1);
  EXPECT_TRUE(folder->Clients().ok());
}

TEST_F(RemoteFolderTest, FailsATraceWhoseRelayHasEnded) {
  relays = {{Greeting(), Lines({})}};
  const auto source = folder->OpenTrace("trace", {});
  ASSERT_TRUE(source.ok()) << source.status();
  EXPECT_FALSE((*source)().ok());
}

TEST_F(RemoteFolderTest, AsksAPluginWithoutAShimOnlyOnce) {
  relays = {{"exec: \"local/.csi-shim-relay.1\": no such file or directory\n"}};
  EXPECT_THAT(std::string(folder->Clients().status().message()), testing::HasSubstr("has no shim"));
  EXPECT_FALSE(folder->Clients().ok());
  EXPECT_EQ(starts, 1);
}

}  // namespace
}  // namespace shim::reach
