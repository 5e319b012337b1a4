// The "csi-shim." keys of a volume, profiles and the secrets file.
#include <absl/strings/str_format.h>
#include <sys/stat.h>

#include "harness/site.h"

namespace shim::harness {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::string AccessOf(const std::string& path) {
  struct stat file {};
  stat(path.c_str(), &file);
  return absl::StrFormat("%d:%d %04o", file.st_uid, file.st_gid, file.st_mode & 07777);
}

std::string OptionsIn(const std::string& field) {
  return Entry(field, "csi-shim.fs-type", "xfs") +
         Entry(field, "csi-shim.mount-flags", "noexec, nosuid") +
         Entry(field, "csi-shim.owner", "1000:1001") + Entry(field, "csi-shim.mode", "0770");
}

using Topology = Site;

TEST_F(Topology, UnderSwarmItTravelsInTheContextAndThePluginNeverSeesThat) {
  StartPlugin({"--zone", "west", "--no-attach", "--no-mounts"});
  StartShim({"--engine", "swarm"});
  const Reply created = engine.Create("data");
  const std::string id = created.Field("volume_id");
  EXPECT_EQ(created.Field("csi-shim/topology"), "zone=west");

  const auto lying_in = [&](const char* place) {
    return engine.With(Entry("volume_context", "csi-shim/topology", place));
  };
  EXPECT_THAT(lying_in("zone=east").Stage(id),
              HasCode(Code::kFailedPrecondition, "lies in zone=east and this node in zone=west"));
  EXPECT_THAT(Started("NodeStageVolume"), IsEmpty());
  ASSERT_OK(lying_in("zone=west").Stage(id));
  EXPECT_THAT(Ended("NodeStageVolume").at(0).keys, Not(testing::Contains("csi-shim/topology")));
}

using VolumeOptions = Site;

TEST_F(VolumeOptions, ASourceIsRefusedWhereNobodyWouldFillTheVolume) {
  StartPlugin();
  StartShim();
  for (const char* key : {"csi-shim.from-snapshot", "csi-shim.from-volume", "csi-shim.import"}) {
    EXPECT_THAT(engine.With(Entry("parameters", key, "old")).Create("data"),
                HasCode(Code::kInvalidArgument, "only under Swarm"));
  }
  EXPECT_THAT(Started("CreateVolume"), IsEmpty());
}

TEST_F(VolumeOptions, TakeEffectOnANodeThatNeverSawTheCreateAndThePluginNeverSeesThem) {
  NEEDS_MOUNTS();
  StartPlugin();
  StartShim();
  const Process second(
      Shim({"serve", "--listen", Path("n2.sock"), "--state-dir", Path("n2"), "--"}) +
      SampleCommand({"--node-id", "n2"}));
  const Reply created = engine.With(OptionsIn("parameters")).Create("data");
  ASSERT_OK(created);
  const std::string id = created.Field("volume_id");
  const std::string inner = storage + "/volumes/" + id + "/inner";
  ASSERT_EQ(mkdir(inner.c_str(), 0700), 0);

  // The engine hands the create's context on to every later call.
  std::string context;
  for (const char* key : {"fs-type", "mount-flags", "owner", "mode"}) {
    const std::string name = std::string("csi-shim.") + key;
    context += Entry("volume_context", name, created.Field(name));
  }
  const Caller node = Caller(Path("n2.sock"), Path("data")).With(context);
  ASSERT_OK(engine.With(context).Attach(id, "n2"));
  ASSERT_OK(node.Stage(id));
  ASSERT_OK(node.Publish(id));

  EXPECT_EQ(AccessOf(node.TargetPath(id)), "1000:1001 0770");
  EXPECT_EQ(AccessOf(inner), "0:0 0700");
  EXPECT_THAT(Contents("/proc/self/mountinfo"),
              HasSubstr(node.TargetPath(id) + " rw,nosuid,noexec"));
  EXPECT_THAT(Ended(), testing::SizeIs(4));
  for (const PluginCall& call : Ended()) {
    EXPECT_EQ(call.fs_type, "xfs") << call.method;
    EXPECT_THAT(call.keys, IsEmpty()) << call.method;
  }
}

TEST_F(VolumeOptions, BeatTheDefaultsKeyByKey) {
  NEEDS_MOUNTS();
  StartPlugin();
  Write("shim.toml", "[volume]\nfs-type = 'ext4'\nowner = '7:8'\nmode = '0750'\n");
  StartShim({"--config", Path("shim.toml")});
  const std::string plain = engine.VolumeInUse("plain");
  EXPECT_EQ(AccessOf(engine.TargetPath(plain)), "7:8 0750");
  EXPECT_EQ(Ended("NodeStageVolume").back().fs_type, "ext4");

  ASSERT_OK(engine.With(Entry("volume_context", "csi-shim.mode", "2775")).Publish(plain, "other"));
  EXPECT_EQ(AccessOf(engine.TargetPath(plain, "other")), "7:8 2775");
}

TEST_F(VolumeOptions, LeaveAReadOnlyPublishAlone) {
  NEEDS_MOUNTS();
  StartPlugin();
  StartShim();
  const std::string id = engine.VolumeInUse("data");
  const std::string before = AccessOf(engine.TargetPath(id));
  EXPECT_OK(engine.With("readonly: true " + OptionsIn("volume_context")).Publish(id, "reader"));
  EXPECT_EQ(AccessOf(engine.TargetPath(id)), before);
}

TEST_F(VolumeOptions, FailThePublishIfTheOwnerCannotBeSet) {
  fake.Listen();
  StartShim();
  EXPECT_THAT(engine.With(OptionsIn("volume_context")).Publish("v"),
              HasCode(Code::kAborted, "csi-shim.owner"));
  EXPECT_TRUE(Eventually([&] { return LedgerState("v") == "published?"; }));
}

TEST_F(VolumeOptions, AreRefusedByNameIfUnknownOrWrong) {
  StartPlugin();
  StartShim();
  const auto create = [&](const std::string& key, const std::string& value) {
    return engine.With(Entry("parameters", key, value)).Create("data");
  };
  EXPECT_THAT(create("csi-shim.fstype", "xfs"),
              HasCode(Code::kInvalidArgument, "csi-shim.fstype: the nearest is csi-shim.fs-type"));
  EXPECT_THAT(create("csi-shim.owner", "alice"), HasCode(Code::kInvalidArgument, "csi-shim.owner"));
  EXPECT_THAT(create("csi-shim.mode", "0999"), HasCode(Code::kInvalidArgument, "csi-shim.mode"));
  EXPECT_THAT(engine.Call("ValidateVolumeCapabilities", Entry("volume_context", "csi-shim.x", "")),
              HasCode(Code::kInvalidArgument, "csi-shim.x"));
  EXPECT_THAT(Started(), IsEmpty());
}

// Nomad refuses to register a volume unless the plugin confirms just what was asked.
TEST_F(VolumeOptions, ComeBackInAValidationAsTheyWereAsked) {
  const std::string method = "ValidateVolumeCapabilities";
  const std::string asked =
      OptionsIn("volume_context") + "volume_capabilities " + kWriter + OptionsIn("parameters");
  fake.Answers(method, "confirmed { volume_capabilities { mount { fs_type: 'xfs' } } }");
  fake.Listen();
  StartShim();
  EXPECT_EQ(engine.Call(method, "volume_id: 'v' " + asked).text,
            ResponseText(method, EncodeResponse(method, "confirmed {" + asked + "}")));
  EXPECT_THAT(fake.Last(method), AllOf(HasSubstr("xfs"), Not(HasSubstr("csi-shim."))));
}

using Profiles = Site;

TEST_F(Profiles, OneIsChosenByThePluginsOwnName) {
  fake.Answers("GetPluginInfo", "name: 'csi.hetzner.cloud'");
  fake.Fails("ControllerUnpublishVolume", Code::kNotFound, "no such server");
  fake.Listen();
  StartShim();
  EXPECT_OK(engine.Detach("v"));
  StartShim({"--profile", "none"});
  EXPECT_THAT(engine.Detach("v"), HasCode(Code::kNotFound));
}

class MissingSecrets : public Site {
 protected:
  void SetUp() override { StartPlugin({"--secret", "token=right"}); }

  const Caller knowing = engine.With(Entry("secrets", "token", "right"));
};

TEST_F(MissingSecrets, ADetachGetsThoseLastSeenForItsVolume) {
  StartShim();
  const std::string id = knowing.NewVolume("data");
  ASSERT_OK(knowing.Attach(id));
  EXPECT_OK(engine.Detach(id));
  EXPECT_THAT(engine.Detach("another"), HasCode(Code::kUnauthenticated));
  CrashAndRestart();
  EXPECT_THAT(engine.Detach(id), HasCode(Code::kUnauthenticated));
}

TEST_F(MissingSecrets, TheFileFillsThemInAndIsReadAgainWhenItChanges) {
  Write("secrets.toml", "[volumes.data.secrets]\ntoken = 'right'\n");
  StartShim({"--secrets-file", Path("secrets.toml")});
  engine.VolumeInUse("data");
  EXPECT_THAT(engine.Create("other"), HasCode(Code::kUnauthenticated));
  Write("secrets.toml", "[secrets]\ntoken = 'right'\n");
  EXPECT_TRUE(Eventually([&] { return engine.Create("other").code == Code::kOk; }));
  EXPECT_THAT(engine.With(Entry("secrets", "token", "own")).Create("third"),
              HasCode(Code::kUnauthenticated));
  Write("secrets.toml", "half a li");
  ASSERT_TRUE(Eventually([&] {
    return absl::StrContains(RunToEnd(Shim({"status", "--state-dir", state})).out,
                             "not valid TOML");
  }));
  EXPECT_OK(engine.Create("third"));
}

}  // namespace
}  // namespace shim::harness
