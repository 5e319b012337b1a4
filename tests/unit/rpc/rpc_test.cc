#include <absl/synchronization/notification.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "lib/rpc/client.h"
#include "lib/rpc/server.h"
#include "lib/rpc/socket.h"
#include "support/stream.h"

namespace shim::rpc {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

void Echo(const std::shared_ptr<Call>& call) { call->Answer(Success(call->request().body)); }

class Rpc : public testing::Test {
 protected:
  ~Rpc() override { std::filesystem::remove(path_); }

  std::unique_ptr<Server> Serve(const Handler& handler, const ServerOptions& options = {}) {
    return Server::Listen(path_, handler, options).value();
  }

  // With the characters that mean something in a URI.
  const std::string path_ = testing::TempDir() + "rpc %41?#" + std::to_string(getpid());
};

TEST_F(Rpc, AnEmptyMessageIsNotTheSameAsNone) {
  const auto server = Serve([](const std::shared_ptr<Call>& call) {
    call->Answer(call->request().method == "/a/Empty" ? Success("") : Response());
  });
  EXPECT_EQ(Client(path_).Call({"/a/Empty"}).body, "");
  EXPECT_EQ(Client(path_).Call({"/a/None"}).body, std::nullopt);
}

TEST_F(Rpc, ForbiddenMetadataIsLeftOut) {
  const auto server = Serve([](const std::shared_ptr<Call>& call) {
    call->Answer({.body = "", .trailers = call->request().metadata});
  });
  const Response response =
      Client(path_).Call({"/a/B", "", {{"Bad Key", "x"}, {"text", "caf\xc3\xa9"}, {"good", "1"}}});
  EXPECT_THAT(response.trailers, testing::ElementsAre(Pair("good", "1")));
}

TEST_F(Rpc, StreamsGoBothWays) {
  const auto server = Serve([](const std::shared_ptr<Call>& call) {
    for (std::optional<std::string> next = call->request().body; next; next = ReadFrom(*call)) {
      WriteTo(*call, *next + "!");
    }
    call->Answer({.status = {absl::StatusCode::kAborted, "end", "more"}, .trailers = {{"k", "v"}}});
  });
  const auto stream = rpc::Open(Client(path_), {"/a/B"});
  for (const std::string word : {"a", "", "c"}) {
    ASSERT_TRUE(stream->Write(word));
    EXPECT_EQ(stream->Read(), word + "!");
  }
  stream->CloseWrites();
  const Response end = stream->Finish();
  EXPECT_EQ(ToStatus(end.status), absl::AbortedError("end"));
  EXPECT_EQ(end.status.details, "more");
  EXPECT_THAT(end.trailers, Contains(Pair("k", "v")));
}

TEST_F(Rpc, ACallThatIsKeptDoesNotHoldUpTheServersEnd) {
  std::shared_ptr<Call> kept;
  absl::Notification arrived;
  auto server = Serve([&](const std::shared_ptr<Call>& call) {
    kept = call;
    arrived.Notify();
  });
  const auto stream = rpc::Open(Client(path_), {"/a/B"});
  stream->Write("x");
  arrived.WaitForNotification();
  server.reset();
  EXPECT_TRUE(kept->Left());
  EXPECT_FALSE(WriteTo(*kept, "late"));
  EXPECT_FALSE(stream->Finish().ok());
  EXPECT_FALSE(std::filesystem::exists(path_));
}

TEST_F(Rpc, ALiveSocketIsNotTaken) {
  const auto server = Serve(Echo, {.inline_handler = true});
  EXPECT_THAT(Server::Listen(path_, Echo).status().ToString(), HasSubstr("already in use"));
  EXPECT_EQ(Client(path_).Call({"/a/B", "still"}).body, "still");
  EXPECT_EQ(ListenerOf(path_), getpid());
}

TEST_F(Rpc, AFileIsNotReplaced) {
  std::ofstream(path_) << "data";
  EXPECT_THAT(Server::Listen(path_, Echo).status().ToString(), HasSubstr("not a socket"));
  EXPECT_EQ(std::filesystem::file_size(path_), 4);
}

TEST_F(Rpc, AnOwnersSocketIsClosedToOthers) {
  const auto server = Serve(Echo, {.owner_only = true});
  struct stat file {};
  ASSERT_EQ(stat(path_.c_str(), &file), 0);
  EXPECT_EQ(file.st_mode & 0777, 0600);
}

}  // namespace
}  // namespace shim::rpc
