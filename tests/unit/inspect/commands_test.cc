#include <gmock/gmock.h>

#include <filesystem>
#include <sstream>

#include "cluster.h"
#include "commands/inspect/busy.h"
#include "commands/inspect/doctor.h"
#include "commands/inspect/explain.h"
#include "commands/inspect/nomad_controllers.h"
#include "commands/inspect/timeline.h"
#include "commands/inspect/versions.h"
#include "lib/os/file.h"
#include "support/fake_http.h"

namespace shim::inspect {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> Lines(const api::Findings& findings) {
  std::vector<std::string> lines;
  for (const api::Finding& finding : findings.findings()) {
    lines.push_back(finding.level() + ": " + finding.text() + " -> " + finding.remedy());
    EXPECT_EQ(finding.remedy().empty(), finding.level() == "ok") << lines.back();
  }
  return lines;
}

api::Explanation Explained(const std::string& report) {
  const std::vector<Plugin> plugins = Seen(report);
  return Explain(FindVolume(plugins, "data").value(), {});
}

TEST(Terminal, ANameCanNeitherForgeALineNorShiftAColumn) {
  std::ostringstream out;
  Terminal(out, false).Table({{"NAME", "STATE"}, {"a\nb\x1b", {"ok", Tone::kGood}}, {"größe", ""}});
  EXPECT_EQ(out.str(), "NAME      STATE\na\\nb\\x1b  ok\ngröße     -\n");
  out.str("");
  Terminal(out, true).Line({{"\x1b[0m", Tone::kBad}});
  EXPECT_EQ(out.str(), "\x1b[31m\\x1b[0m\x1b[0m\n");
}

TEST(Terminal, ACommandToPasteHoldsItsOperandAsOneWord) {
  EXPECT_EQ(CommandFor("explain", "db@prod"), "csi-shim explain db@prod");
  EXPECT_EQ(CommandFor("explain", "zk[0]"), "csi-shim explain 'zk[0]'");
  EXPECT_EQ(CommandFor("explain", "-it's $(x)"), R"(csi-shim explain -- '-it'\''s $(x)')");
  EXPECT_EQ(CommandFor("explain", "a\n'\\"), R"(csi-shim explain $'a\n\'\\')");
}

TEST(TakeInventory, JoinsAControllersLedgerWithItsNodes) {
  const Plugin plugin = Join(
      {ShimReportOf("shims { node: 'a' }" + Data("steps { state: 'staged' node: 'a' path: '/s' }")),
       ShimReportOf(kOnManager + Data("steps { state: 'attached' node: 'a' uncertain: true }"))});
  EXPECT_TRUE(plugin.shim().sees_cluster());
  ASSERT_EQ(plugin.report.volumes_size(), 1);
  EXPECT_EQ(plugin.report.volumes(0).state(), "staged");
  EXPECT_TRUE(plugin.report.volumes(0).uncertain());
}

TEST(TakeInventory, LeavesOutADeletedVolumeThatANodeRemembers) {
  const ShimReport node = ShimReportOf(
      "shims { node: 'a' node_only: true } volumes { volume_id: 'deleted' }"
      "volumes { volume_id: 'mounted' steps { state: 'staged' node: 'a' path: '/s' } }");
  const ShimReport without_api = ShimReportOf("shims { node: 'a' controller: true }");
  for (const ShimReport& controller : {ShimReportOf(kOnManager), without_api}) {
    const Plugin plugin = Join({node, controller});
    ASSERT_EQ(plugin.report.volumes_size(), 1);
    EXPECT_EQ(plugin.report.volumes(0).volume_id(), "mounted");
  }
}

TEST(TakeInventory, KeepsPluginsOfOneNameApart) {
  const os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const std::vector<Plugin> plugins = TakeInventory({reach::LocalFolder(folder / "a/state"),
                                                     reach::LocalFolder(folder / "b/state")})
                                          .value();
  ASSERT_EQ(plugins.size(), 2);
  EXPECT_EQ(plugins[0].label(), "state in " + folder / "a/state");
  EXPECT_EQ(plugins[1].label(), "state in " + folder / "b/state");
}

TEST(TakeInventory, NeverGuessesBetweenVolumesOfOneName) {
  const std::vector<Plugin> plugins =
      Seen(kOnManager + Data("engine_id: 'data@test'") +
           "volumes { volume_id: 'vol-2' name: 'data' engine_id: 'data@prod' }");
  EXPECT_THAT(FindVolume(plugins, "data").status().ToString(), HasSubstr("several volumes"));
  EXPECT_EQ(FindVolume(plugins, "data@prod")->volume->volume_id(), "vol-2");
  EXPECT_EQ(FindVolume(plugins, "vol-1")->volume->engine_id(), "data@test");
  EXPECT_TRUE(absl::IsNotFound(FindVolume(plugins, "").status()));
}

TEST(TakeInventory, ANomadNodeLearnsOfItsControllersOnlyWithTheOperatorsAddress) {
  const test::FakeHttpServer nomad([](const test::HttpCall& call) -> test::HttpReply {
    if (call.path != "/v1/plugin/csi/nfs") return {.body = R"({"Name": "big"})"};
    return {.body = R"({"ControllerRequired": true, "Controllers": {"id-1": {"Healthy": true,
                        "ControllerInfo": {"SupportsAttachDetach": false}}}})"};
  });
  const std::string report = "shims { engine: 'nomad' driver: 'nfs' node_only: true }";
  std::vector<Plugin> plugins = Seen(report);
  NomadControllers({}).AddTo(plugins);
  EXPECT_EQ(plugins[0].Attaches(), std::nullopt);

  NomadControllers controllers({{"NOMAD_ADDR", nomad.url()}, {"NOMAD_TOKEN", "secret"}});
  for (int round = 0; round < 3; ++round) controllers.AddTo(plugins = Seen(report));
  EXPECT_EQ(plugins[0].Attaches(), false);
  EXPECT_EQ(plugins[0].HostToAsk(), "big");
  EXPECT_EQ(nomad.calls().size(), 2);
}

TEST(Explain, NamesTheUserAndTheHostThatKnowsMore) {
  const api::Explanation explanation =
      Explained(kOnManager +
                Data("nodes: 'b' users { name: 'db.1' node: 'b' remedy: 'docker service rm db' } "
                     "claims { node: 'b' }"));
  EXPECT_EQ(explanation.summary(), "data is in use by db.1 on b");
  EXPECT_THAT(explanation.next(0).remedy(), testing::EndsWith("docker service rm db"));
  ASSERT_EQ(explanation.elsewhere_size(), 1);
  EXPECT_EQ(explanation.elsewhere(0).host(), "b");
  EXPECT_EQ(explanation.elsewhere(0).command(), "csi-shim explain vol-1");
}

TEST(Explain, AVolumeBetweenTwoNodesIsHeldByTheOldOne) {
  const api::Explanation explanation = Explained(kOnManager + Data(R"(
      nodes: ["a", "b"] users { name: "db.1" node: "a" state: "preparing" }
      claims { node: "b" phase: "unmounting" } claims { node: "a" phase: "attaching" })"));
  EXPECT_EQ(explanation.summary(), "data is wanted on another node, but is still unmounting on b");
  EXPECT_EQ(explanation.elsewhere(0).host(), "b");
}

TEST(Explain, SendsNobodyToANodeThatIsDown) {
  const api::Explanation explanation =
      Explained(kOnManager + Data("state: 'attached' nodes: 'c' claims { node: 'c' }") +
                "nodes { name: 'c' csi_id: 'i-c' }");
  EXPECT_EQ(explanation.summary(), "data is attached on c, although no task uses it");
  EXPECT_THAT(explanation.next(0).remedy(), HasSubstr("csi-shim release --node-gone c data"));
  EXPECT_TRUE(explanation.elsewhere().empty());
}

TEST(Explain, AWorkerDoesNotCallAVolumeFree) {
  EXPECT_EQ(Explained(kOnManager + Data()).summary(), "data is free: nothing holds it");
  EXPECT_EQ(Explained(kOnWorker + Data()).summary(), "data is not held on this node");
  EXPECT_EQ(Explained(kOnWorker + Data()).elsewhere(0).host(), "a");
}

TEST(Busy, FindsProcessesByTheMountAndNotByThePath) {
  const os::TemporaryFolder proc = os::TemporaryFolder::Make().value();
  const auto runs = [&](const std::string& pid, const std::string& space, const std::string& mount,
                        const std::string& link, const std::string& target) {
    std::filesystem::create_directories(proc / pid + "/ns");
    std::filesystem::create_directories(proc / pid + "/fd");
    std::filesystem::create_symlink(space, proc / pid + "/ns/mnt");
    std::filesystem::create_symlink(target, proc / pid + "/" + link);
    EXPECT_TRUE(
        os::ReplaceFile(proc / pid + "/mountinfo", "2 1 " + mount + " rw - xfs d rw\n").ok());
  };
  runs("1", "host", "8:1 /v1 /host/abc", "cwd", "/");
  runs("2", "host", "8:1 /v1 /host/abc", "cwd", "/host/abc/logs");
  runs("3", "host", "8:1 /v1 /host/abc", "fd/3", "/host/abcd/file");
  runs("4", "db", "8:1 /v1/sub /data", "fd/3", "/data/file");
  runs("5", "idle", "8:1 /v1 /data", "cwd", "/");
  runs("6", "other", "8:1 /v10 /data", "fd/3", "/data/file");
  runs("7", "other-disk", "8:2 /v1 /data", "fd/3", "/data/file");
  const ShimReport source = ShimReportOf(
      Data("steps { path: '/data/published/abc' mount { device: '8:1' root: '/v1' } }"));
  std::vector<std::string> found;
  for (const api::Process& one : ProcessesOn(source.report.volumes(0), proc.path())) {
    found.push_back(std::to_string(one.pid()) + " " + one.use() + " " + one.path());
  }
  EXPECT_THAT(found, ElementsAre("2 cwd /host/abc/logs", "4 open /data/file", "5 mounted /data"));
}

TEST(Doctor, KnowsEachVersionsFaults) {
  const auto faults = [](const char* engine, const char* version) {
    api::Findings findings;
    ExamineVersion(engine, version, findings);
    return Lines(findings);
  };
  EXPECT_THAT(faults("swarm", "20.10.24+dfsg1"), ElementsAre(HasSubstr("no cluster volumes")));
  EXPECT_THAT(faults("swarm", "24.0.9"), Contains(HasSubstr("moby#45547")));
  for (const char* broken : {"26.1.0", "26.1.5+dfsg1", "27.3.1"}) {
    EXPECT_THAT(faults("swarm", broken), Contains(testing::MatchesRegex("problem.*PluginAddr.*")));
  }
  EXPECT_THAT(faults("swarm", "28.5.2"), ElementsAre(testing::StartsWith("note")));
  EXPECT_THAT(faults("nomad", "v1.3.9"), Contains(HasSubstr("has no Variables")));
  EXPECT_THAT(faults("nomad", "1.5.6"), Contains(HasSubstr("several controllers at once")));
  EXPECT_THAT(faults("nomad", "1.10.0"), Not(Contains(HasSubstr("several controllers at once"))));
  EXPECT_THAT(faults("nomad", "dev"), ElementsAre(HasSubstr("is not known")));
}

TEST(Doctor, NamesManagersAndNodesWithoutThePluginAndRightsThatAreMissing) {
  const auto lines = Lines(Doctor(Seen(std::string(kOnManager) + R"(
      nodes { name: "c" up: true controller: true } nodes { name: "d" up: true } nodes { name: "off" }
      notices { topic: "engine-api" text: "denied" remedy: "grant it" })"),
                                  std::nullopt));
  EXPECT_THAT(lines, Contains(HasSubstr("problem: managers without the plugin: c;")));
  EXPECT_THAT(lines,
              Contains(testing::MatchesRegex("warning: nodes without the plugin.*: d ->.*")));
  EXPECT_THAT(lines, Contains("warning: denied -> grant it"));
  EXPECT_THAT(lines, Not(Contains(HasSubstr("nothing was denied"))));
}

TEST(Doctor, AsksDockerItselfEvenWhereNoShimRuns) {
  const test::FakeHttpServer dockerd([](const test::HttpCall& call) -> test::HttpReply {
    if (call.path.ends_with("/info")) {
      return {.body = R"({"ServerVersion": "26.1.5",
                          "Swarm": {"LocalNodeState": "active", "ControlAvailable": true}})"};
    }
    if (call.path.ends_with("/plugins")) {
      return {.body = R"([{"Name": "host:5000/disks:v2", "Enabled": false,
                           "Config": {"Interface": {"Types": ["docker.csinode/1.0"]}}},
                          {"Name": "logs:latest", "Enabled": false}])"};
    }
    if (call.path.ends_with("/services")) return {.body = "[]"};
    if (call.path.ends_with("/nodes")) {
      return {.body = R"([{"Description": {"Hostname": "b"}, "Spec": {"Availability": "drain",
                           "Labels": {"csi-shim.rollout.1": "{}"}}}])"};
    }
    return {.body = R"({"Volumes": [{"Name": "scratch", "Driver": "local"},
                        {"Name": "data", "Driver": "host:5000/disks", "ClusterVolume": {}}]})"};
  });
  const auto lines =
      Lines(Doctor(absl::NotFoundError("no shim"), *http::ParseEndpoint(dockerd.url())));
  EXPECT_THAT(
      lines,
      ElementsAre(HasSubstr("PluginAddr"), HasSubstr("never unstages"),
                  HasSubstr("-> docker plugin enable host:5000/disks:v2"), HasSubstr("has no shim"),
                  testing::EndsWith("again with --driver host:5000/disks:v2"),
                  HasSubstr("has set node b to drain"), HasSubstr("problem: no shim")));
}

TEST(Timeline, ACallIsOneLineUnlessItIsSlowAndTheShimsOwnStandOut) {
  std::ostringstream out;
  const Terminal terminal(out, false);
  Timeline timeline(terminal, absl::UTCTimeZone());
  const auto add = [&](int second, const char* event, core::Event call) {
    call.event = event;
    if (call.event == "done") call.code = core::Code::kOk;
    timeline.Add({absl::FromUnixSeconds(second), call});
  };
  core::Event create = {.method = "CreateVolume", .origin = core::Origin::kEngine, .name = "data"};
  add(0, "call", create);
  create.volume_id = "vol-1";
  add(0, "done", create);
  const core::Event unstage = {
      .method = "NodeUnstageVolume", .volume_id = "vol-1", .reason = "why"};
  add(1, "call", unstage);
  add(9, "done", unstage);
  EXPECT_EQ(out.str(),
            "1970-01-01 UTC\n"
            "00:00:00.000  engine  data    CreateVolume               OK\n"
            "00:00:01.000  * shim  data    NodeUnstageVolume          sent  <- why\n"
            "00:00:09.000  * shim  data    NodeUnstageVolume          OK  <- why\n");
}

}  // namespace
}  // namespace shim::inspect
