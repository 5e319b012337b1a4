#include "commands/serve/fence_client.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "lib/http/json.h"
#include "support/await.h"
#include "support/fake_http.h"

namespace shim::serve {
namespace {

using test::HttpReply;
using testing::EndsWith;

class Fence : public testing::Test {
 protected:
  // In `url`, HOST stands for a service that gives that reply.
  absl::Status Ask(const HttpReply& reply, const std::string& url = "HOST/fence") {
    const test::FakeHttpServer service([&](const test::HttpCall& call) {
      heard_ = call;
      return reply;
    });
    const std::string host = service.url().substr(std::string("http://").size());
    loop::Loop loop;
    FenceClient client(loop,
                       *http::ParseUrl("http://" + absl::StrReplaceAll(url, {{"HOST", host}})));
    return test::Await(loop, client.Fence({"worker \"3\"", "n3", "i-3", "nfs:latest"}));
  }

  test::HttpCall heard_;
};

TEST_F(Fence, NamesTheNodeAndGivesTheCredentials) {
  EXPECT_EQ(Ask({.body = R"({"fenced": true})"}, "me:p%40ss@HOST/fence?token=a%26b"),
            absl::OkStatus());
  EXPECT_EQ(heard_.method + " " + heard_.path, "POST /fence");
  EXPECT_EQ(heard_.query["token"], "a&b");
  EXPECT_EQ(heard_.headers["authorization"], "Basic bWU6cEBzcw==");
  EXPECT_EQ(*http::ParseJson(heard_.body), (http::Json{{"node", "worker \"3\""},
                                                       {"node_id", "n3"},
                                                       {"csi_node_id", "i-3"},
                                                       {"driver", "nfs:latest"}}));
}

TEST_F(Fence, KeepsNoThreadForEachNodeThatItHasFenced) {
  const test::FakeHttpServer service(
      [](const test::HttpCall&) { return HttpReply{.body = R"({"fenced": true})"}; });
  loop::Loop loop;
  FenceClient client(loop, *http::ParseUrl(service.url()));
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const auto before = threads();
  for (int node = 0; node < 40; ++node)
    ASSERT_TRUE(test::Await(loop, client.Fence({.node_id = std::to_string(node)})).ok());
  EXPECT_LT(threads(), before + 10);
}

TEST_F(Fence, NoOtherReplyIsAProof) {
  for (const char* body : {"", "OK", "true", "{}", R"({"fenced": false})", R"({"fenced": "no"})",
                           R"([{"fenced": true}])", R"({"fenced": true)"}) {
    EXPECT_FALSE(Ask({.body = body}).ok()) << body;
  }
  for (const int status : {202, 302, 500})
    EXPECT_FALSE(Ask({status, R"({"fenced": true})"}).ok()) << status;
}

TEST_F(Fence, AFailureHasTheReasonButNoSecret) {
  const auto why = [&](const std::string& body, const std::string& url) {
    return std::string(Ask({500, body}, url).message());
  };
  EXPECT_THAT(why("the fence agent has failed\nmore", "HOST/fence?token=hunter2"),
              EndsWith("status 500: the fence agent has failed"));
  EXPECT_THAT(why("no such key: hunter2", "HOST/fence?token=hunter2"), EndsWith("status 500"));
  EXPECT_THAT(why("no such key: a&hunter2", "HOST/?k=a%26hunter2"), EndsWith("status 500"));
  EXPECT_THAT(why("no hook 0123456789abcdef", "HOST/0123456789abcdef"), EndsWith("status 500"));
  EXPECT_THAT(why("wrong: hunter2", "admin:hunter2@HOST/"), EndsWith("status 500"));
  EXPECT_THAT(why("Basic YWRtaW46aHVudGVyMg==", "admin:hunter2@HOST/"), EndsWith("status 500"));
}

}  // namespace
}  // namespace shim::serve
