#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include <array>
#include <thread>

#include "lib/os/descriptor.h"
#include "proxy/metrics/counters.h"
#include "proxy/metrics/server.h"

namespace shim::metrics {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct CountingTrace : core::Trace {
  void Write(const core::Event& /*event*/) override { ++events; }
  int events = 0;
};

auto HasLine(const std::string& line) { return HasSubstr("\ncsi_shim_" + line + "\n"); }

TEST(MetricsCounters, CountCallsJoinsAndReleasesAndPassThemOn) {
  CountingTrace next;
  Counters counters(next);
  core::Event event = {.event = "call",
                       .method = "NodeUnstageVolume",
                       .volume_id = "vol-1",
                       .queued = absl::Seconds(2),
                       .cause = "owed-unstage"};
  counters.Write(event);
  event.event = "done";
  event.duration = absl::Milliseconds(100);
  for (const core::Code code : {core::Code::kAborted, core::Code::kOk}) {
    event.code = code;
    counters.Write(event);
  }
  counters.Write({.event = "joined", .method = "CreateVolume"});
  counters.Write({.event = "forced", .volume_id = "vol-1"});
  EXPECT_EQ(next.events, 5);

  const std::string text = counters.Text();
  const std::string unstage = R"({method="NodeUnstageVolume")";
  EXPECT_THAT(text, HasLine("calls_total" + unstage + R"(,origin="shim",code="ABORTED"} 1)"));
  EXPECT_THAT(text, HasLine("releases_total" + unstage + R"(,reason="owed-unstage"} 1)"));
  EXPECT_THAT(text, HasLine("forced_releases_total 1"));
  EXPECT_THAT(text, HasLine(R"(joins_total{method="CreateVolume"} 1)"));
  EXPECT_THAT(text, HasLine("call_duration_seconds_bucket" + unstage + R"(,le="0.025"} 0)"));
  EXPECT_THAT(text, HasLine("call_duration_seconds_bucket" + unstage + R"(,le="0.1"} 2)"));
  EXPECT_THAT(text, HasLine("call_duration_seconds_bucket" + unstage + R"(,le="+Inf"} 2)"));
  EXPECT_THAT(text, HasLine("call_duration_seconds_sum" + unstage + "} 0.2"));
  EXPECT_THAT(text, HasLine("queue_duration_seconds_sum" + unstage + "} 2"));
  EXPECT_THAT(text, Not(HasSubstr("vol-1")));
}

TEST(MetricsGauges, TellWhatHoldsAndKeepNamesAsText) {
  const core::Volume staged = {
      .steps = {{.level = core::Level::kStaged, .state = core::StepState::kUncertain}}};
  const std::string text = Gauges({.now = absl::FromUnixSeconds(100),
                                   .engine = "swarm",
                                   .driver = "a\"} 1\nb\\",
                                   .volumes = {{}, {.volume = staged, .stuck = true}},
                                   .calls = {{.since = absl::FromUnixSeconds(58)}},
                                   .notices = {{"repairs", "one"}, {"repairs", "two"}}});
  EXPECT_THAT(text, HasLine(R"(info{engine="swarm",driver="a\"} 1\\nb\\"} 1)"));
  EXPECT_THAT(text, HasLine(R"(volumes{state="staged"} 1)"));
  EXPECT_THAT(text, HasLine(R"(volumes{state="published"} 0)"));
  EXPECT_THAT(text, HasLine("stuck_volumes 1"));
  EXPECT_THAT(text, HasLine("uncertain_volumes 1"));
  EXPECT_THAT(text, HasLine("oldest_call_seconds 42"));
  EXPECT_THAT(text, testing::EndsWith("gauge\ncsi_shim_notice{topic=\"repairs\"} 1\n"));
}

class MetricsServer : public testing::Test {
 protected:
  ~MetricsServer() override {
    loop.Post([this] { loop.Stop(); });
    thread.join();
  }

  absl::StatusOr<std::unique_ptr<Server>> Listen(const std::string& address) {
    return Server::Listen(address, loop, [] { return "the text\n"; });
  }

  os::Descriptor Connect() const {
    os::Descriptor peer(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = {AF_INET, htons(server->port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(peer.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    return peer;
  }

  std::string Ask(const std::string& request) const {
    const os::Descriptor peer = Connect();
    send(peer.get(), request.data(), request.size(), MSG_NOSIGNAL);
    std::array<char, 4096> reply;
    const ssize_t got = recv(peer.get(), reply.data(), reply.size(), MSG_WAITALL);
    return {reply.data(), static_cast<size_t>(std::max<ssize_t>(got, 0))};
  }

  loop::Loop loop;
  std::thread thread{[this] { loop.Run(); }};
  const std::unique_ptr<Server> server = Listen("localhost:0").value();
};

TEST_F(MetricsServer, ServesOnlyTheMetrics) {
  EXPECT_THAT(Ask("GET /metrics?x=1 HTTP/1.1\r\n\r\n"),
              testing::AllOf(StartsWith("HTTP/1.1 200"), testing::EndsWith("\r\n\r\nthe text\n")));
  EXPECT_THAT(Ask("GET /other HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404"));
}

TEST_F(MetricsServer, OutlivesNonsenseAndIdleConnections) {
  EXPECT_EQ(Ask("\x16\x03\x01 not HTTP\r\n\r\n"), "");
  EXPECT_EQ(Ask("GET /" + std::string(100000, 'x')), "");
  std::vector<os::Descriptor> idle(40);
  for (os::Descriptor& peer : idle) peer = Connect();
  EXPECT_THAT(Ask("GET /metrics HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200"));
}

TEST_F(MetricsServer, NamesAnAddressThatIsWrongOrTaken) {
  for (const char* address :
       {"9808", "127.0.0.1:", "127.0.0.1:70000", "127.0.0.1:-1", "a name:80"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Listen(address).status())) << address;
  }
  EXPECT_THAT(Listen("127.0.0.1:" + std::to_string(server->port())).status().ToString(),
              HasSubstr("already in use"));
}

}  // namespace
}  // namespace shim::metrics
