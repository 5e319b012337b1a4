// What Swarm sends, and how it takes answers, without its API.
#include "harness/site.h"

namespace shim::harness {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class SwarmHabits : public Site {
 protected:
  void SetUp() override {
    fake.Answers("GetPluginCapabilities", "capabilities { service { type: CONTROLLER_SERVICE } }");
    fake.Answers("CreateVolume", "volume { volume_id: 'v' }");
    fake.Listen();
    StartShim({"--engine", "swarm", "--docker-host", "none", "--max-name-length", "20"});
  }
};

TEST_F(SwarmHabits, AnEmptySizeTopologyAndAccessModeDoNotReachThePlugin) {
  EXPECT_OK(engine.Call("CreateVolume",
                        "name: 'data' capacity_range {} accessibility_requirements {} "
                        "volume_capabilities { mount {} access_mode {} }"));
  const std::string sent = fake.Last("CreateVolume");
  EXPECT_THAT(sent, Not(HasSubstr("capacity_range")));
  EXPECT_THAT(sent, Not(HasSubstr("accessibility_requirements")));
  EXPECT_THAT(sent, HasSubstr("MULTI_NODE_SINGLE_WRITER"));

  EXPECT_OK(engine.Call("CreateVolume", "name: 'data' capacity_range { required_bytes: 7 }"));
  EXPECT_THAT(fake.Last("CreateVolume"), HasSubstr("required_bytes: 7"));
}

TEST_F(SwarmHabits, AReaderOnlyVolumeIsPublishedReadOnly) {
  EXPECT_OK(engine.Publish("v"));
  EXPECT_THAT(fake.Last("NodePublishVolume"), Not(HasSubstr("readonly")));
  EXPECT_OK(
      engine.Call("NodePublishVolume",
                  "volume_id: 'w' target_path: '/w' "
                  "volume_capability { mount {} access_mode { mode: MULTI_NODE_READER_ONLY } }"));
  EXPECT_THAT(fake.Last("NodePublishVolume"), HasSubstr("readonly: true"));
}

TEST_F(SwarmHabits, APluginThatIsNotReadyIsIntroducedAsOneThatIs) {
  fake.Answers("Probe", "ready { value: false }");
  for (const char* method : {"GetPluginCapabilities", "NodeGetCapabilities"})
    fake.Fails(method, Code::kUnavailable, "starting");
  auto probe = Meanwhile([&] { return engine.Call("Probe"); });
  auto node = Meanwhile([&] { return engine.Call("NodeGetCapabilities"); });
  EXPECT_THAT(engine.Call("GetPluginCapabilities").text, HasSubstr("CONTROLLER_SERVICE"));
  EXPECT_THAT(probe.get().text, HasSubstr("value: true"));
  EXPECT_THAT(node.get().text, HasSubstr("STAGE_UNSTAGE_VOLUME"));

  // It turns out to have neither, so the shim does what Swarm would have done.
  for (const char* method : {"GetPluginCapabilities", "NodeGetCapabilities"})
    fake.Answers(method, "");
  EXPECT_EQ(engine.NewVolume("data"), "data");
  EXPECT_OK(engine.Stage("data"));
  EXPECT_THAT(fake.Received("CreateVolume"), IsEmpty());
  EXPECT_THAT(fake.Received("NodeStageVolume"), IsEmpty());
}

TEST_F(SwarmHabits, AnAttachOrDetachMustNameItsVolumeAndAnAttachItsNode) {
  EXPECT_THAT(engine.Detach("", ""), HasCode(Code::kInvalidArgument, "no volume"));
  EXPECT_THAT(engine.Attach(""), HasCode(Code::kInvalidArgument, "no volume"));
  EXPECT_THAT(engine.Attach("v", ""), HasCode(Code::kInvalidArgument, "no node"));
}

TEST_F(SwarmHabits, TwoNamesNeverGetOneDisk) {
  EXPECT_EQ(engine.NewVolume("first"), "v");
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_THAT(engine.Create("second"), HasCode(Code::kAlreadyExists, "holds the volume first"));
  }
  EXPECT_EQ(engine.NewVolume("first"), "v");
  EXPECT_OK(engine.Delete("v"));
  EXPECT_EQ(engine.NewVolume("second"), "v");
  EXPECT_THAT(engine.Create(std::string(21, 'n')),
              HasCode(Code::kInvalidArgument, "max-name-length"));
}

}  // namespace
}  // namespace shim::harness
