#include "lib/http/client.h"

#include <gmock/gmock.h>

#include <future>

#include "lib/base/status.h"
#include "lib/os/file.h"
#include "support/fake_http.h"

namespace shim::http {
namespace {

using test::FakeHttpServer;
using test::HttpCall;
using test::HttpReply;

absl::StatusOr<Response> Receive(const HttpReply& reply, const Request& request = {.target = "/"}) {
  const FakeHttpServer server([&](const HttpCall&) { return reply; });
  return Client(*ParseEndpoint(server.url())).Send(request);
}

TEST(Client, NamesStayTextOnTheWay) {
  const auto folder = os::TemporaryFolder::Make();
  const FakeHttpServer server(
      [](const HttpCall& call) {
        return HttpReply{201, call.body, {{"X-Index", "7"}}};
      },
      *folder / "api.sock");
  const std::string name = "a/b?c=d&e#f [0]\r\n%";
  const absl::StatusOr<Response> response =
      Client(*ParseEndpoint(server.url()))
          .Send(
              {.method = "PUT", .target = "/" + Escape(name) + Query({{"n", name}}), .body = "x"});
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_EQ(response->status, 201);
  EXPECT_EQ(response->body, "x");
  EXPECT_EQ(response->Header("x-index"), "7");
  EXPECT_EQ(server.calls().at(0).path, "/" + name);
  EXPECT_EQ(server.calls().at(0).query.at("n"), name);
}

TEST(Client, AHeaderWithALineEndIsRefusedUnquoted) {
  const absl::Status status = Receive({}, {.target = "/", .headers = {{"T", "hush\r\n"}}}).status();
  EXPECT_EQ(status.message(), "the header T has a control character");
}

TEST(Client, ReadsEachKindOfBody) {
  for (const char* raw :
       {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
        "HTTP/1.0 200 OK\r\n\r\nabc",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc"}) {
    EXPECT_EQ(Receive({.raw = raw}).value_or(Response()).body, "abc") << raw;
  }
}

TEST(Client, APartOfAReplyIsNoReply) {
  for (const char* raw : {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[]", "HTTP/1.1 200 OK\r\n",
                          "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n",
                          "SSH-2.0-OpenSSH\r\n\r\n"}) {
    EXPECT_EQ(Receive({.raw = raw}).status().code(), absl::StatusCode::kUnavailable) << raw;
  }
}

TEST(Client, TheDeadlineCoversSilenceAndDripping) {
  const Request request{.target = "/", .timeout = absl::Milliseconds(100)};
  EXPECT_TRUE(absl::IsDeadlineExceeded(Receive({.hang = true}, request).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      Receive({.body = std::string(1000, 'x'), .drip_millis = 5}, request).status()));
}

TEST(Client, AHeaderAndAChunksLineHaveALimit) {
  const std::string line(70000, 'x');
  for (const std::string& rest : {"A: " + line, "Transfer-Encoding: chunked\r\n\r\n1;" + line}) {
    EXPECT_THAT(Receive({.raw = "HTTP/1.1 200 OK\r\n" + rest}).status().ToString(),
                testing::HasSubstr("not valid HTTP"));
  }
}

TEST(Client, AReplyHasALimit) {
  const Request request{.target = "/", .max_reply_bytes = 100};
  EXPECT_TRUE(Receive({.body = std::string(100, 'x')}, request).ok());
  EXPECT_TRUE(
      absl::IsResourceExhausted(Receive({.body = std::string(101, 'x')}, request).status()));
}

TEST(Client, CancelEndsARequestInFlight) {
  std::promise<void> arrived;
  const FakeHttpServer server([&](const HttpCall&) {
    arrived.set_value();
    return HttpReply{.hang = true};
  });
  const Client client(*ParseEndpoint(server.url()));
  auto sent = std::async(std::launch::async, [&] { return client.Send({.target = "/"}).status(); });
  arrived.get_future().wait();
  client.Cancel();
  EXPECT_TRUE(absl::IsCancelled(sent.get()));
  EXPECT_TRUE(absl::IsCancelled(client.Send({.target = "/"}).status()));
  EXPECT_EQ(server.calls().size(), 1);
}

TEST(Client, FindsAHostByName) {
  const FakeHttpServer server([](const HttpCall&) { return HttpReply{}; });
  Endpoint endpoint = *ParseEndpoint(server.url());
  endpoint.host = "localhost";
  const Request request{.target = "/", .timeout = absl::InfiniteDuration()};
  EXPECT_EQ(Client(endpoint).Send(request).status(), absl::OkStatus());
}

// Callers take NOT_FOUND for the server's answer.
TEST(Client, AMissingSocketIsUnavailable) {
  const auto folder = os::TemporaryFolder::Make();
  const std::string path = *folder / "api.sock";
  EXPECT_EQ(
      Client({.socket_path = path}).Send({.target = "/"}).status(),
      absl::UnavailableError("unix://" + path + ": cannot connect: No such file or directory"));
}

TEST(Client, AFailedUploadIsNotCompleted) {
  const FakeHttpServer server([](const HttpCall&) { return HttpReply{}; });
  Request request{.method = "POST", .target = "/"};
  request.upload = [](const Sink& sink) {
    RETURN_IF_ERROR(sink("half"));
    return absl::DataLossError("unreadable");
  };
  EXPECT_EQ(Client(*ParseEndpoint(server.url())).Send(request).status(),
            absl::DataLossError("unreadable"));
  EXPECT_TRUE(server.calls().empty());
}

TEST(Client, StreamsBothWaysBeyondTheLimit) {
  const FakeHttpServer server([](const HttpCall& call) { return HttpReply{.body = call.body}; });
  const std::string piece(300000, 'x');
  std::string back;
  Request request{.method = "POST", .target = "/", .max_reply_bytes = 10};
  request.upload = [&](const Sink& sink) {
    RETURN_IF_ERROR(sink(piece));
    RETURN_IF_ERROR(sink(""));
    return sink("end");
  };
  request.download = [&](const Source& next) {
    for (auto part = next(); part.ok() && !part->empty(); part = next()) back += *part;
    return absl::OkStatus();
  };
  ASSERT_TRUE(Client(*ParseEndpoint(server.url())).Send(request).ok());
  EXPECT_TRUE(back == piece + "end");
}

TEST(Endpoint, ReadsAddresses) {
  EXPECT_EQ(ParseEndpoint("HTTPS://nomad.example/api/")->ToString(),
            "https://nomad.example:443/api");
  EXPECT_EQ(ParseEndpoint("http://[::1]:4646")->host, "::1");
  for (const char* url : {"", "nomad:4646", "http://", "http://a:0", "http://a:x", "http://[::1",
                          "http://a b", "http://user:hush@a"}) {
    const absl::Status status = ParseEndpoint(url).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
    EXPECT_THAT(status.ToString(), testing::Not(testing::HasSubstr("hush")));
  }
}

}  // namespace
}  // namespace shim::http
