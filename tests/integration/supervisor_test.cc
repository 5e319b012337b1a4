// `serve -- PLUGIN`, and how `serve` starts and ends.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "harness/site.h"
#include "lib/rpc/socket.h"
#include "support/stream.h"

namespace shim::harness {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class Supervisor : public Site {
 protected:
  void Supervise(const Words& flags = {}) { StartShim(flags + Words{"--"} + SampleCommand()); }
  // A shell runs `script`, and then becomes the sample plugin.
  Words AfterScript(const std::string& script) const {
    return Words{"--", "sh", "-c", script + "; exec \"$@\"", "sh"} + SampleCommand();
  }
  pid_t PluginPid() const { return shim->Children().front(); }
  pid_t ProxyPid() const { return shim->Children().back(); }
};

TEST_F(Supervisor, ThePluginGetsAPrivateSocketWhereverTheEnginesWasNamed) {
  const std::string script =
      absl::StrCat("echo $CSI_ENDPOINT; echo $OTHER; echo --at=unix://", socket, "; echo ", socket,
                   ".old {node-id} $NODE $CSI_SHIM_NODE_ID");
  StartShim(AfterScript(script),
            {{"OTHER", socket}, {"NODE", "{node-id}"}, {"CSI_SHIM_NODE_ID", "seven"}});
  const std::string own = Path(".csi.sock.shim/csi.sock");
  EXPECT_EQ(shim->Out(), absl::StrCat("unix://", own, "\n", own, "\n--at=unix://", own, "\n",
                                      socket, ".old seven seven\n"));
  EXPECT_EQ(std::filesystem::status(os::Parent(own)).permissions(),
            std::filesystem::perms::owner_all);
}

TEST_F(Supervisor, AListenPathOfTheGreatestLengthStillLeavesThePluginOne) {
  const std::string longest = Path("") + std::string(107 - Path("").size(), 's');
  shim.emplace(Shim({"serve", "--listen", longest, "--state-dir", state, "--"}) + SampleCommand());
  EXPECT_OK(Caller(longest, "").Call("Probe"));
}

TEST_F(Supervisor, SystemdHearsOfTheStartOnceTheSocketIsThere) {
  const std::string notify = Path("notify");
  sockaddr_un address = {.sun_family = AF_UNIX};
  notify.copy(address.sun_path, notify.size());
  const os::Descriptor systemd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  StartPlugin();
  shim.emplace(Shim({"serve", "--listen", socket, "--upstream", upstream, "--state-dir", state}),
               Variables{{"NOTIFY_SOCKET", notify}});
  std::array<char, 64> said{};
  ASSERT_TRUE(Eventually([&] { return recv(systemd.get(), said.data(), said.size() - 1, 0) > 0; }));
  EXPECT_STREQ(said.data(), "READY=1");
  EXPECT_TRUE(rpc::ListenerOf(socket).has_value());
}

TEST_F(Supervisor, AfterItsFirstStartBadFilesAreReportedAndTheLastGoodSettingsHold) {
  Write("shim.toml", "volume-fs-type = \"xfs\"");
  Write("secrets.toml", "secrets = {}");
  StartPlugin();
  StartShim({"--config", Path("shim.toml"), "--secrets-file", Path("secrets.toml")});
  ASSERT_OK(engine.Create("first"));
  Write("shim.toml", "volume-fs-type = ");
  Write("secrets.toml", "secrets = ");
  CrashAndRestart();

  ASSERT_OK(engine.Create("second"));
  EXPECT_EQ(Ended("CreateVolume").back().fs_type, "xfs");
  const std::string doctor = RunToEnd(Shim({"doctor", "--state-dir", state})).out;
  EXPECT_THAT(doctor, HasSubstr(Path("shim.toml") + " is wrong"));
  EXPECT_THAT(doctor, HasSubstr(Path("secrets.toml")));
}

TEST_F(Supervisor, AProxyThatDiesIsReplacedAndThePluginNeverNotices) {
  Supervise();
  const std::string id = engine.VolumeInUse("data");
  const pid_t first_plugin = PluginPid();
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    const pid_t proxy = ProxyPid();
    kill(proxy, signal);
    ASSERT_TRUE(Eventually([&] { return !IsAlive(proxy) && engine.Call("Probe").ok(); }));
  }
  EXPECT_EQ(PluginPid(), first_plugin);
  EXPECT_EQ(PluginState(id), "published");
  EXPECT_OK(engine.Unpublish(id));
}

TEST_F(Supervisor, APluginThatExitsEndsServeWithItsStatus) {
  const Outcome outcome = RunToEnd(ServeCommand({"--", "sh", "-c", "exit 42"}));
  EXPECT_EQ(outcome.status, 42);
  EXPECT_EQ(outcome.errors, "csi-shim: the plugin exited with status 42\n");
}

TEST_F(Supervisor, APluginThatIsKilledEndsServeAndItsCalls) {
  Supervise();
  Faults("CreateVolume hang");
  auto created = Meanwhile([&] { return engine.Create("data"); });
  ASSERT_TRUE(Eventually([&] { return !Started().empty(); }));
  kill(PluginPid(), SIGKILL);
  EXPECT_EQ(shim->Wait(), 128 + SIGKILL);
  EXPECT_THAT(created.get(), HasCode(Code::kUnavailable));
  EXPECT_FALSE(os::Exists(socket));
}

TEST_F(Supervisor, OnSigtermCallsInFlightFinishFirst) {
  Supervise();
  const std::string id = engine.NewVolume("data");
  Faults("ControllerPublishVolume delay=500ms; ListVolumes delay=700ms");
  const auto listing = rpc::Open(engine.client(), {PathOf("ListVolumes")});
  listing->Write("");
  listing->CloseWrites();
  auto attached = Meanwhile([&] { return engine.Attach(id); });
  ASSERT_TRUE(Eventually([&] { return !Started("ControllerPublishVolume").empty(); }));
  const std::vector<pid_t> children = shim->Children();
  EXPECT_EQ(shim->Stop(SIGTERM), 0);
  EXPECT_OK(attached.get());
  EXPECT_TRUE(listing->Finish().ok());
  EXPECT_EQ(LedgerState(id), "attached");
  EXPECT_THAT(children, testing::Each(Not(testing::Truly(IsAlive))));
  EXPECT_THAT(os::List(Path("")), ElementsAre("state", "storage"));
}

TEST_F(Supervisor, ACallThatHangsHoldsUpTheEndOnlyForTheShutdownTimeout) {
  Supervise({"--shutdown-timeout", "200ms"});
  const std::string id = engine.NewVolume("data");
  Faults("ControllerPublishVolume hang");
  auto attached = Meanwhile([&] { return engine.Attach(id); });
  ASSERT_TRUE(Eventually([&] { return !Started("ControllerPublishVolume").empty(); }));
  EXPECT_NE(shim->Stop(SIGTERM), -1);
  EXPECT_FALSE(attached.get().ok());
  EXPECT_EQ(LedgerState(id), "attached?");
}

TEST_F(Supervisor, OtherSignalsGoToThePlugin) {
  shim.emplace(ServeCommand(
      {"--", "sh", "-c", "trap 'exit 7' HUP; echo ready; while :; do sleep 0.01; done"}));
  ASSERT_TRUE(Eventually([&] { return shim->Out() == "ready\n"; }));
  EXPECT_EQ(shim->Stop(SIGHUP), 7);
}

TEST_F(Supervisor, NoChildOutlivesItAndTheNextStartIsClean) {
  Supervise();
  const std::vector<pid_t> children = shim->Children();
  CrashAndRestart();
  EXPECT_OK(engine.Create("data"));
  EXPECT_TRUE(Eventually([&] { return !IsAlive(children[0]) && !IsAlive(children[1]); }));
}

TEST_F(Supervisor, AsProcessOneItReapsOrphans) {
  NEEDS_MOUNTS();
  const std::string orphan = "(sh -c 'until [ -e " + Path("go") + " ]; do sleep 0.01; done' &)";
  shim.emplace(Words{"unshare", "--pid", "--mount-proc", "--kill-child"} +
               ServeCommand(AfterScript(orphan)));
  ASSERT_OK(engine.Call("Probe"));
  const pid_t init = shim->Children().front();
  EXPECT_THAT(ChildrenOf(init), SizeIs(3));
  Write("go", "");
  EXPECT_TRUE(Eventually([&] { return ChildrenOf(init).size() == 2; }));
  kill(init, SIGTERM);
  EXPECT_EQ(shim->Wait(), 0);
}

TEST_F(Supervisor, TwoShimsOnOneStateFolderBothServe) {
  Supervise();
  const std::string first = engine.NewVolume("first");
  const Caller second_engine(Path("second.sock"), Path("data"));
  const Process second(
      Shim({"serve", "--listen", Path("second.sock"), "--state-dir", state, "--"}) +
      SampleCommand());
  const std::string id = second_engine.VolumeInUse("second");
  EXPECT_OK(engine.Attach(first));
  EXPECT_TRUE(Traces("another shim holds the ledger"));

  EXPECT_EQ(shim->Stop(SIGTERM), 0);
  EXPECT_TRUE(Eventually([&] { return LedgerState(id) == "published"; })) << LedgerState(id);
  EXPECT_EQ(LedgerState(first), "attached");
}

class BadStart : public Site {
 protected:
  // One line that holds `cause`, and no file is added or removed.
  void ExpectRefusal(const Words& command, int status, const std::string& cause) const {
    const Words before = Tree();
    const Outcome outcome = RunToEnd(command);
    EXPECT_EQ(outcome.status, status) << outcome.errors;
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
    EXPECT_THAT(outcome.errors, testing::MatchesRegex("csi-shim: [^\n]+\n"));
    EXPECT_THAT(outcome.out, IsEmpty());
    EXPECT_EQ(Tree(), before);
  }

  Words Tree() const {
    Words paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(Path(""))) {
      paths.push_back(entry.path());
    }
    std::sort(paths.begin(), paths.end());
    return paths;
  }

  Words Serve(const std::string& listen, const std::string& state_dir) const {
    return Shim({"serve", "--listen", listen, "--state-dir", state_dir, "--upstream", upstream});
  }
};

TEST_F(BadStart, ASocketThatIsLive) {
  fake.Listen();
  ExpectRefusal(Shim({"serve", "--listen", upstream, "--state-dir", state, "--", "true"}), 1,
                "already in use by process");
  ExpectRefusal(ServeCommand({"--upstream", upstream, "--", "true"}), 1, "already in use");
  EXPECT_OK(direct.Call("Probe"));
}

TEST_F(BadStart, ASocketThatAnotherShimIsAboutToListenOn) {
  shim.emplace(ServeCommand());
  ASSERT_TRUE(Eventually([&] { return os::Exists(state); }));
  ExpectRefusal(Serve(socket, Path("other")), 1, "a csi-shim that is starting");
}

TEST_F(BadStart, AFileInTheSocketsPlace) {
  Write("csi.sock", "precious");
  ExpectRefusal(ServeCommand(), 1, "is not a socket");
  EXPECT_EQ(Contents(socket), "precious");
}

TEST_F(BadStart, APathOver107Bytes) {
  const std::string path = Path("") + std::string(108 - Path("").size(), 's');
  ExpectRefusal(Serve(path, state), 2, "107");
  ExpectRefusal(ServeCommand({"--upstream", path, "--", "true"}), 2, "107");
}

TEST_F(BadStart, AStateFolderThatCannotBeCreated) {
  Write("file", "");
  ExpectRefusal(Serve(Path("new/csi.sock"), Path("file/state")), 1, Path("file/state"));
}

TEST_F(BadStart, APluginThatIsMissingOrCannotRun) {
  ExpectRefusal(ServeCommand({"--", Path("absent")}), 1, "absent: No such file");
  ExpectRefusal(ServeCommand({"--", "absent-plugin"}), 1, "absent-plugin: not found in PATH");
  Write("plugin",
        "\x7f"
        "ELF of another kind");
  ExpectRefusal(ServeCommand({"--", Path("plugin")}), 1, "Permission denied");
  chmod(Path("plugin").c_str(), 0700);
  ExpectRefusal(ServeCommand({"--", Path("plugin")}), 1, "another processor");
}

TEST_F(BadStart, APluginThatNeverListens) {
  ExpectRefusal(ServeCommand({"--plugin-timeout", "100ms"}), 1, "did not listen on " + upstream);
  ExpectRefusal(ServeCommand({"--plugin-timeout", "100ms", "--", "sleep", "100"}), 1,
                "did not listen");
}

TEST_F(BadStart, APluginThatNeverAnswers) {
  fake.Hangs("GetPluginInfo");
  fake.Listen();
  ExpectRefusal(ServeCommand({"--plugin-timeout", "1s"}), 1, "did not answer on " + upstream);
}

TEST_F(BadStart, AWrongCall) {
  ExpectRefusal(Shim({"serve", "--upstream", upstream}), 2, "give --listen or set CSI_ENDPOINT");
  ExpectRefusal(Shim({"serve", "--listen", socket}), 2, "no plugin");
  ExpectRefusal(Serve(upstream, state), 2, "are both");
  ExpectRefusal(Serve("tcp://127.0.0.1:1", state), 2, "--listen");
  ExpectRefusal(ServeCommand({"--engine", "k8s"}), 2, "auto, swarm, nomad, none");
  ExpectRefusal(ServeCommand({"--volume-fs-type", "x/y"}), 2, "fs-type");
  ExpectRefusal(ServeCommand({"--secrets-file", Path("absent")}), 2, Path("absent"));
}

}  // namespace
}  // namespace shim::harness
