// What real plugins need from the shim, if they are to keep their users' data.
#include "harness/site.h"

namespace shim::harness {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using PluginHabits = Site;

TEST_F(PluginHabits, DemocraticCsiIsToldHowToFindAFileSystem) {
  const Words echo =
      Words{"--", "sh", "-c", R"(echo "$FILESYSTEM_TYPE_DETECTION_STRATEGY"; exec "$@")", "sh"} +
      SampleCommand();
  // Its image starts a script, whose name gives no profile away.
  for (const Words& flags : {Words{"--profile", "democratic-csi"}, Words{}}) {
    StartShim(flags + echo);
    EXPECT_EQ(shim->Out(), "blkid\n");
    shim.reset();
  }
}

TEST_F(PluginHabits, JuiceFsIsNotAskedForTheSnapshotsThatItOffers) {
  StartPlugin();
  StartShim({"--profile", "juicefs"});
  EXPECT_THAT(direct.Call("ControllerGetCapabilities").text, HasSubstr("CREATE_DELETE_SNAPSHOT"));
  const std::string id = engine.NewVolume("data");
  EXPECT_THAT(engine.Call("CreateSnapshot", "name: 's' source_volume_id: '" + id + "'"),
              HasCode(Code::kUnimplemented, "hide-capabilities"));
  EXPECT_THAT(Started("CreateSnapshot"), IsEmpty());
}

TEST_F(PluginHabits, AVolumeWithoutATopologyIsAskedForInTheLeadersZone) {
  fake.Answers("ControllerGetCapabilities", "capabilities { rpc { type: CREATE_DELETE_VOLUME } }");
  fake.Answers("GetPluginCapabilities", "capabilities { service { type: CONTROLLER_SERVICE } }");
  fake.Answers("NodeGetInfo",
               "node_id: 'n1' accessible_topology { " + Entry("segments", "zone", "west") + "}");
  fake.Answers("CreateVolume", "volume { volume_id: 'v' }");
  fake.Listen();
  StartShim({"--engine", "swarm"});
  ASSERT_OK(engine.Create("anywhere"));
  EXPECT_THAT(fake.Last("CreateVolume"),
              HasSubstr(R"(preferred { segments { key: "zone" value: "west")"));

  fake.Answers("CreateVolume", "volume { volume_id: 'w' }");
  const std::string east =
      "accessibility_requirements { requisite { " + Entry("segments", "zone", "east") + "} }";
  ASSERT_OK(engine.With(east).Create("placed"));
  EXPECT_THAT(fake.Last("CreateVolume"), Not(HasSubstr("west")));
}

// Swarm's agent starts no task at all while it waits for this answer.
TEST_F(PluginHabits, OneThatDoesNotListenYetHoldsUpNoNode) {
  shim.emplace(Shim({"serve", "--engine", "swarm", "--listen", socket, "--upstream", upstream,
                     "--state-dir", state}));
  EXPECT_THAT(engine.Call("NodeGetInfo"), HasCode(Code::kUnavailable, "has not answered yet"));
  StartPlugin();
  EXPECT_TRUE(Eventually([&] { return engine.Call("NodeGetInfo").Field("node_id") == "n1"; }));
}

TEST_F(PluginHabits, ARestoreThatLosesOwnersIsNamedUnlessThePluginHasItsFlag) {
  const auto doctor = [&] { return RunToEnd(Shim({"doctor", "--state-dir", state})).out; };
  const Words profile = {"--profile", "nfs", "--", "sh", "-c", R"(shift; exec "$@")", "sh"};
  StartShim(profile + Words{"--v=5"} + SampleCommand());
  EXPECT_THAT(doctor(), HasSubstr("--use-tar-command-in-snapshot"));
  shim.reset();
  StartShim(profile + Words{"--use-tar-command-in-snapshot=true"} + SampleCommand());
  EXPECT_THAT(doctor(), Not(HasSubstr("--use-tar-command-in-snapshot")));
}

}  // namespace
}  // namespace shim::harness
