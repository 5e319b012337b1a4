// No crash of the proxy or of its plugin goes unreported.
#include <csignal>

#include "harness/site.h"
#include "support/fake_http.h"

namespace shim::harness {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class CrashReport : public Site {
 protected:
  void Supervise() { StartShim(metrics + Words{"--"} + SampleCommand()); }
  void EndProxy(int signal) const {
    const pid_t proxy = shim->Children().back();
    kill(proxy, signal);
    ASSERT_TRUE(Eventually([&] { return !IsAlive(proxy) && engine.Call("Probe").ok(); }));
  }
  Outcome Doctor() const { return RunToEnd(Shim({"doctor", "--state-dir", state})); }
  std::string Metrics() const { return RunToEnd({"curl", "-sS", url + "/metrics"}).out; }

  const std::string url = test::FakeHttpServer({}).url();  // Leaves a port that is free.
  const Words metrics = {"--metrics", url.substr(url.rfind('/') + 1)};
};

TEST_F(CrashReport, AProxyThatCrashedIsAProblemUntilAnOrderlyRestart) {
  Supervise();
  EXPECT_THAT(Metrics(), HasSubstr("\ncsi_shim_crashes{process=\"proxy\"} 0\n"));
  EndProxy(SIGABRT);
  EndProxy(SIGABRT);
  EXPECT_EQ(Doctor().status, 1);
  EXPECT_THAT(Doctor().out, ContainsRegex("problem +the proxy was killed by signal 6"));
  EXPECT_THAT(Metrics(), HasSubstr("\ncsi_shim_crashes{process=\"proxy\"} 2\n"));

  ASSERT_EQ(shim->Stop(SIGTERM), 0);
  Supervise();
  EXPECT_THAT(Doctor().out, HasSubstr("the proxy was killed by signal 6"));
  EXPECT_THAT(Doctor().out, Not(ContainsRegex("problem +the proxy")));
}

TEST_F(CrashReport, AProxyWithoutASupervisorNotesItsOwn) {
  StartPlugin();
  StartShim();
  EXPECT_EQ(shim->Stop(SIGABRT), 128 + SIGABRT);
  StartShim();
  EXPECT_THAT(Doctor().out, ContainsRegex("problem +the proxy was killed by signal 6"));
}

TEST_F(CrashReport, ACreateThatEndsThePluginIsSentOnlyTwice) {
  Supervise();
  Faults("CreateVolume volume=fatal crash");
  for (int crashes = 0; crashes < 2; ++crashes) {
    EXPECT_THAT(engine.Create("fatal"), Not(HasCode(Code::kOk)));
    EXPECT_NE(shim->Wait(), 0);
    Supervise();
  }
  EXPECT_THAT(engine.Create("fatal"), HasCode(Code::kDataLoss, "crashed during it"));
  EXPECT_THAT(Started("CreateVolume"), testing::SizeIs(2));
  EXPECT_OK(engine.Create("harmless"));
  EXPECT_THAT(Doctor().out,
              ContainsRegex("problem +the shim has given up the call CreateVolume fatal"));
  EXPECT_THAT(Metrics(), HasSubstr("\ncsi_shim_crashes{process=\"plugin\"} 2\n"));
}

TEST_F(CrashReport, APluginBesideTheShimIsNotCrashedForEverEither) {
  StartPlugin();
  StartShim();
  Faults("CreateVolume volume=fatal crash");
  while (engine.Create("fatal").code != Code::kDataLoss) {
    ASSERT_LT(Started("CreateVolume").size(), 50);
    if (!direct.Within(absl::Seconds(1)).Call("Probe").ok()) StartPlugin();
  }
  EXPECT_OK(engine.Create("harmless"));
}

}  // namespace
}  // namespace shim::harness
