// The operator's commands, on the real binary.
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <pty.h>
#include <sys/mount.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "harness/site.h"
#include "lib/rpc/socket.h"
#include "support/fake_http.h"

namespace shim::harness {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Commands : public Site {
 protected:
  void Start(const Words& plugin_flags = {}, const Words& flags = {},
             const Variables& variables = {}) {
    StartShim(flags + Words{"--"} + SampleCommand(plugin_flags), variables);
  }

  Words Command(const Words& words) const { return Shim(words) + Words{"--state-dir", state}; }
  Outcome Run(const Words& words) const { return RunToEnd(Command(words)); }
  nlohmann::json Json(const Words& words) const {
    return nlohmann::json::parse(Run(words + Words{"--json"}).out);
  }

  // The exit status, and one line that says why.
  void ExpectRefusal(const Words& words, int status, const std::string& why) const {
    const Outcome outcome = Run(words);
    EXPECT_EQ(outcome.status, status) << outcome.out << outcome.errors;
    EXPECT_THAT(outcome.errors, HasSubstr(why));
    EXPECT_EQ(std::count(outcome.errors.begin(), outcome.errors.end(), '\n'), 1) << outcome.errors;
  }

  static bool Prints(const Process& process, const std::string& words) {
    return Eventually([&] { return absl::StrContains(process.Out(), words); });
  }

  // The methods of the calls that have ended, as `trace` with these filters gives them.
  Words Traced(const Words& filters) const {
    Words methods;
    const std::string out = Run(Words{"trace", "--json"} + filters).out;
    for (const std::string& line : Words(absl::StrSplit(out, '\n', absl::SkipEmpty()))) {
      const nlohmann::json entry = nlohmann::json::parse(line);
      if (entry["event"] == "done") methods.push_back(entry["method"]);
    }
    return methods;
  }
};

TEST_F(Commands, TheDemoShowsTheStuckVolumeAndItsCureWithoutRoot) {
  std::filesystem::copy_file(Shim().front(), Path("csi-shim"));
  std::filesystem::permissions(Path(""), std::filesystem::perms::all);
  const Words as_nobody = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  const Words before = os::List(Path(""));
  const Outcome demo =
      RunToEnd((geteuid() == 0 ? as_nobody : Words()) + Words{Path("csi-shim"), "demo"},
               {{"TMPDIR", Path("")}});
  EXPECT_EQ(demo.status, 0) << demo.errors;
  EXPECT_THAT(demo.out,
              ContainsRegex("=> stuck.*=> created.*\\* shim +data +NodeUnstageVolume +OK"));
  EXPECT_EQ(os::List(Path("")), before);
}

TEST_F(Commands, EachHasExamplesAndSaysSoWhereNoShimHasRun) {
  for (const Words& words : std::vector<Words>{
           {"status"}, {"trace"}, {"explain", "v"}, {"release", "v"}, {"wait", "v"}, {"doctor"}}) {
    EXPECT_THAT(RunToEnd(Shim({words.front(), "--help"})).out, ContainsRegex("--json.*Examples:"));
    ExpectRefusal(words, 1, "cannot use the state folder " + state);
  }
  ExpectRefusal({"wait"}, 2, "name the volumes");
  ExpectRefusal({"wait", "v", "--timeout", "soon"}, 2, "--timeout");
  ExpectRefusal({"release", "v", "--node-gone", ""}, 2, "--node-gone");
  ExpectRefusal({"explain"}, 2, "VOLUME");
}

TEST_F(Commands, StatusShowsVolumesWaitingCallsDoubtsAndWhatIsOff) {
  Start({}, {}, {{"CSI_SHIM_REPAIR_UNSTAGE", "off"}});
  const std::string used = engine.VolumeInUse("used");
  const std::string doubted = engine.NewVolume("doubted");
  const std::string slow = engine.NewVolume("slow");
  Faults(
      "ControllerPublishVolume node=n2 fail=UNAVAILABLE; CreateVolume fail=UNAVAILABLE after;"
      "ControllerPublishVolume node=n3 hang");
  ASSERT_FALSE(engine.Attach(doubted, "n2").ok());
  ASSERT_FALSE(engine.Create("lost").ok());
  [[maybe_unused]] const auto hanging = Meanwhile([&] { return engine.Attach(slow, "n3"); });
  ASSERT_TRUE(Eventually([&] { return Started("ControllerPublishVolume").size() == 3; }));

  const std::string table = Run({"status"}).out;
  EXPECT_THAT(table, ContainsRegex("\nused +" + used + " +published +[^ ]+ +- +[0-9]+s\n"));
  EXPECT_THAT(table, ContainsRegex("\ndoubted +" + doubted + " +attached \\(uncertain\\) +n2"));
  EXPECT_THAT(table, ContainsRegex("Calls waiting.*" + slow + " +n3 +engine +[0-9]+s +the plugin"));
  EXPECT_THAT(table, ContainsRegex("Uncertain steps.*Possible orphans.*lost.*\"unstage\" is off"));
  const nlohmann::json volumes = Json({"status"})["volumes"];
  EXPECT_EQ(volumes[0]["volume_id"], used);
  EXPECT_EQ(volumes[0]["name"], "used");
  EXPECT_EQ(volumes[0]["state"], "published");
  EXPECT_EQ(volumes[0]["uncertain"], false);
  EXPECT_EQ(volumes[1]["uncertain"], true);
  Faults("");
}

TEST_F(Commands, WithoutARunningShimTheLedgerAndTheTraceStillTell) {
  Start();
  const std::string id = engine.VolumeInUse("data");
  ASSERT_TRUE(Eventually([&] { return LedgerState(id) == "published"; }));
  ASSERT_TRUE(Traces("NodePublishVolume"));
  shim->Stop(SIGKILL);
  ASSERT_TRUE(Eventually([&] { return !rpc::ListenerOf(state + "/admin.sock").has_value(); }));
  EXPECT_THAT(Run({"status"}).out,
              ContainsRegex("not running.*data +vol-1 +published.*no shim runs"));
  EXPECT_THAT(Run({"explain", "data"}).out, HasSubstr("data is published"));
  EXPECT_THAT(Run({"trace"}).out, HasSubstr("NodeStageVolume"));
  ExpectRefusal({"release", "data"}, 1, "only a running one can reach the plugin");
  ExpectRefusal({"doctor"}, 1, "no shim runs");
}

TEST_F(Commands, TheAdminSocketIsPrivateFitsAnyFolderAndIsSharedByOverlappingShims) {
  StartPlugin();
  const std::string deep = Path(std::string(150, 'd'));
  const auto serve = [&](const std::string& listen) {
    return Shim({"serve", "--listen", listen, "--upstream", upstream, "--state-dir", deep});
  };
  const auto status = [&] { return RunToEnd(Shim({"status", "--state-dir", deep})).out; };
  shim.emplace(serve(socket));
  engine.NewVolume("data");
  EXPECT_EQ(static_cast<int>(std::filesystem::status(deep + "/admin.sock").permissions()), 0600);
  const Process next(serve(Path("next.sock")));
  EXPECT_TRUE(
      Eventually([&] { return absl::StrContains(status(), "another shim holds the ledger"); }));
  EXPECT_THAT(status(), HasSubstr("\ndata "));
  shim->Stop(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return !absl::StrContains(status(), "degraded"); })) << status();
  std::filesystem::remove(deep + "/admin-2.sock");
  EXPECT_TRUE(Eventually([&] { return !absl::StrContains(status(), "degraded"); })) << status();
  EXPECT_THAT(status(), HasSubstr("\ndata "));
}

TEST_F(Commands, AHostileNameStaysText) {
  Start();
  const std::string name = "x\x1b[2J\nforged\xc2\x9b\"";
  ASSERT_OK(engine.Call("CreateVolume", absl::StrCat("name: '", absl::CEscape(name),
                                                     "' volume_capabilities ", kWriter)));
  ASSERT_TRUE(Traces("vol-1"));
  for (const Words& words : std::vector<Words>{{"status"},
                                               {"trace"},
                                               {"explain", name},
                                               {"release", name},
                                               {"wait", name},
                                               {"explain", name + "?"}}) {
    for (const Outcome& outcome : {Run(words), Run(words + Words{"--json"})}) {
      EXPECT_THAT(outcome.out + outcome.errors, Not(ContainsRegex("\x1b|\nforged|\xc2\x9b")));
    }
    const Outcome outcome = Run(words);
    EXPECT_THAT(outcome.out + outcome.errors, HasSubstr("x\\x1b[2J\\nforged"));
  }
  EXPECT_EQ(Json({"status"})["volumes"][0]["name"], name);
}

TEST_F(Commands, ColourIsOnlyForATerminal) {
  Start();
  int ours = -1;
  int theirs = -1;
  ASSERT_EQ(openpty(&ours, &theirs, nullptr, nullptr, nullptr), 0);
  const os::Descriptor screen(ours);
  const os::Descriptor terminal(theirs);
  const auto shown = [&](const Variables& variables) {
    RunToEnd(
        Words{"sh", "-c", R"("$@" >"$0"; echo end >"$0")", ttyname(theirs)} + Command({"status"}),
        variables);
    std::string text;
    for (char byte = 0; !text.ends_with("end") && read(ours, &byte, 1) == 1;) text += byte;
    return text;
  };
  EXPECT_THAT(shown({}), HasSubstr("\x1b[1m"));
  EXPECT_THAT(shown({{"NO_COLOR", "1"}}),
              testing::AllOf(HasSubstr("No volumes"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(Run({"status"}).out, Not(HasSubstr("\x1b")));
}

TEST_F(Commands, ExplainNamesTheProcessOnABusyMountAndTheErrorThatItCauses) {
  NEEDS_MOUNTS();
  Start();
  const std::string id = engine.VolumeInUse("data");
  ASSERT_OK(engine.Unpublish(id));
  Process squatter({"sh", "-c", R"(cd "$0" && echo in && exec sleep 600)", engine.StagingPath(id)});
  ASSERT_TRUE(Prints(squatter, "in"));
  ExpectRefusal({"release", "data"}, 1, "busy");

  EXPECT_THAT(
      Run({"explain", "data"}).out,
      ContainsRegex(absl::StrCat("keep its mount busy.*staged at.* ", squatter.pid(),
                                 " +sleep +cwd .*Last error.*NodeUnstageVolume.*end them")));
  EXPECT_EQ(Json({"explain", id})["processes"].size(), 1);
  squatter.Stop(SIGKILL);
  EXPECT_EQ(Run({"release", "data"}).status, 0);
  EXPECT_THAT(Run({"explain", "data"}).out, HasSubstr("data is free"));
}

TEST_F(Commands, ReleaseFreesAnUnusedVolumeAndNoFlagFreesAUsedOne) {
  NEEDS_MOUNTS();
  Start();
  const std::string id = engine.VolumeInUse("data");
  ExpectRefusal({"release", "data"}, 1, "published at " + engine.TargetPath(id));
  ExpectRefusal({"release", "data", "--node-gone", "n1"}, 1, "published at");
  ExpectRefusal({"release", "date"}, 1, "the nearest is \"data\"");
  EXPECT_EQ(PluginState(id), "published");

  ASSERT_OK(engine.Unpublish(id));
  EXPECT_THAT(Run({"release", "data", "--dry-run"}).out,
              ContainsRegex("would:\n +unstage .*\n +detach from node n1"));
  EXPECT_EQ(PluginState(id), "staged");
  EXPECT_EQ(Json({"release", "data"})["steps"].size(), 2);
  EXPECT_EQ(PluginState(id), "created");
  EXPECT_THAT(Run({"release", "data"}).out, HasSubstr("needs no release"));
  EXPECT_THAT(Violations(), testing::IsEmpty());
}

TEST_F(Commands, ReleaseTakesAVolumeFromAnotherNodeOnlyOnTheOperatorsWord) {
  Start();
  const std::string id = engine.NewVolume("data");
  ASSERT_OK(engine.Attach(id, "n2"));
  ExpectRefusal({"release", id}, 1, "add --node-gone n2");
  Run({"release", id, "--node-gone", "n3"});
  EXPECT_EQ(PluginState(id), "attached");
  EXPECT_EQ(Run({"release", id, "--node-gone", "n2"}).status, 0);
  EXPECT_EQ(PluginState(id), "created");
}

TEST_F(Commands, WaitFollowsAVolumeToItsNextNodeWithoutCallingThePlugin) {
  Start();
  const std::string id = engine.VolumeInUse("data");
  ExpectRefusal({"wait", "data", "--timeout", "0"}, 1, "waiting for data (still published on ");
  Process released(Command({"wait", "--node", "n1"}));
  Process moved(Command({"wait", "data", "--reattached"}));
  ASSERT_TRUE(Prints(released, "still published") && Prints(moved, "still published"));
  ASSERT_OK(engine.Unpublish(id));
  ASSERT_OK(engine.Unstage(id));
  ASSERT_TRUE(Prints(released, "still attached"));
  ASSERT_OK(engine.Detach(id));
  EXPECT_EQ(released.Wait(), 0);
  ASSERT_TRUE(Prints(moved, "not attached to another node"));
  ASSERT_OK(engine.Attach(id, "n2"));
  EXPECT_EQ(moved.Wait(), 0);
  EXPECT_EQ(Started().size(), 8);
}

TEST_F(Commands, WaitSkipsTheAttachThatAVolumeDoesNotHave) {
  Start({"--no-attach"});
  const std::string id = engine.NewVolume("nfs");
  ASSERT_OK(engine.Stage(id));
  Process wait(Command({"wait", "nfs", "--reattached"}));
  ASSERT_TRUE(Prints(wait, "still staged"));
  ASSERT_OK(engine.Unstage(id));
  EXPECT_EQ(wait.Wait(), 0);
  EXPECT_THAT(wait.Out(), ContainsRegex("skipped +nfs: detach and attach .* has no attach step"));
}

TEST_F(Commands, DoctorFindsAnEngineThatNeverCalledAndASickPlugin) {
  shim.emplace(ServeCommand(Words{"--"} + SampleCommand()));
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(Run({"doctor"}).out, "which stages"); }));
  EXPECT_THAT(Run({"doctor"}).out,
              ContainsRegex("warning +the engine has not called[^\n]*\n +remedy"));
  ASSERT_OK(engine.Call("Probe"));
  const Outcome well = Run({"doctor"});
  EXPECT_EQ(well.status, 0);
  EXPECT_THAT(well.out, ContainsRegex("passes its health probe.*the engine has called"));
  Faults("Probe fail=FAILED_PRECONDITION");
  ExpectRefusal({"doctor"}, 1, "fails its health probe with FAILED_PRECONDITION");
}

TEST_F(Commands, DoctorFindsMountsThatDoNotPropagate) {
  NEEDS_MOUNTS();
  StartPlugin();
  shim.emplace(Shim(
      {"serve", "--listen", socket, "--upstream", upstream, "--state-dir", state + "/.csi-shim"}));
  engine.NewVolume("data");
  ExpectRefusal({"doctor"}, 1, "mounts under " + state + " do not propagate");
  ASSERT_EQ(mount(nullptr, Path("").c_str(), nullptr, MS_SHARED, nullptr), 0);
  EXPECT_EQ(Run({"doctor"}).status, 0);
}

TEST_F(Commands, TraceFiltersByVolumeMethodNodeTimeAndErrors) {
  Start({}, {"--trace", Path("elsewhere.jsonl")});
  engine.VolumeInUse("used");
  const std::string gone = engine.NewVolume("gone");
  ASSERT_OK(engine.Attach(gone, "n2"));
  ASSERT_FALSE(engine.Delete(gone).ok());
  ASSERT_OK(engine.Detach(gone, "n2"));
  ASSERT_OK(engine.Delete(gone));
  const Words life = {"CreateVolume", "ControllerPublishVolume", "DeleteVolume",
                      "ControllerUnpublishVolume", "DeleteVolume"};
  ASSERT_TRUE(Eventually([&] { return Traced({"--volume", "gone"}) == life; }));

  EXPECT_EQ(Traced({"--method", "stage", "--method", "deletevolume"}),
            (Words{"NodeStageVolume", "DeleteVolume", "DeleteVolume"}));
  EXPECT_EQ(Traced({"--node", "n2"}), (Words{life[1], life[3]}));
  EXPECT_EQ(Traced({"--node", "n1", "--volume", "used"}),
            (Words{life[1], "NodeStageVolume", "NodePublishVolume"}));
  EXPECT_EQ(Traced({"--errors"}), Words{"DeleteVolume"});
  EXPECT_EQ(Traced({"--volume", gone, "--since", "1h", "--until", "2999-01-01"}), life);
  EXPECT_EQ(Traced({"--until", "1h"}), Words());
  EXPECT_EQ(Traced({"--since", "2999-01-01T00:00:00Z"}), Words());
  ExpectRefusal({"trace", "--method", "atach"}, 2, "the nearest is \"attach\"");
  ExpectRefusal({"trace", "--since", "yesterday"}, 2, "--since");
}

TEST_F(Commands, TraceFollowsAcrossRotation) {
  Start({}, {}, {{"CSI_SHIM_TRACE_FILE_SIZE", "4K"}, {"CSI_SHIM_TRACE_FILES", "20"}});
  ASSERT_TRUE(Traces("serving"));
  const Process follow(Command({"trace", "--follow"}));
  ASSERT_TRUE(Prints(follow, "serving"));
  for (int n = 0; n < 40; ++n) engine.NewVolume(absl::StrCat("v", n));
  for (int n = 0; n < 40; ++n) ASSERT_TRUE(Prints(follow, absl::StrCat(" v", n, " "))) << n;
  EXPECT_TRUE(os::Exists(state + "/trace.jsonl.2"));
}

TEST_F(Commands, MetricsAndTheExampleAlertsPassPromtool) {
  if (RunToEnd({"sh", "-c", "command -v promtool"}).status != 0) {
    ASSERT_FALSE(InCi()) << "promtool is not installed";
    GTEST_SKIP() << "promtool is not installed";
  }
  const std::string url = test::FakeHttpServer({}).url();  // Leaves a port that is free.
  Start({}, {"--engine", "swarm", "--metrics", url.substr(url.rfind('/') + 1)});
  ASSERT_OK(engine.Unpublish(engine.VolumeInUse("data")));
  const std::string text = RunToEnd({"curl", "-sS", url + "/metrics"}).out;
  EXPECT_THAT(text, ContainsRegex("\ncsi_shim_releases_total.method=.NodeUnstageVolume[^\n]* 1\n"));
  EXPECT_THAT(text, HasSubstr("\ncsi_shim_volumes{state=\"attached\"} 1\n"));

  const std::string alerts = SOURCE_DIR "/packaging/alerts.yml";
  Write("metrics", text);
  for (const Words& check : std::vector<Words>{
           {"sh", "-c", R"(promtool check metrics <"$0")", Path("metrics")},
           {"promtool", "check", "rules", alerts},
           {"promtool", "test", "rules", SOURCE_DIR "/tests/integration/commands_alerts.yml"}}) {
    const Outcome outcome = RunToEnd(check);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.errors;
  }
  for (const std::string& word : Words(absl::StrSplit(Contents(alerts), absl::ByAnyChar(" ({[")))) {
    if (!word.starts_with("csi_shim_")) continue;
    EXPECT_THAT(text, HasSubstr("# TYPE " + word + " "));
  }
}

}  // namespace
}  // namespace shim::harness
