// The unstages that the shim sends, puts off and withholds.
#include <csignal>

#include "harness/site.h"

namespace shim::harness {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Unstaging : public Site {
 protected:
  void SetUp() override { StartPlugin(); }
  void TearDown() override { EXPECT_THAT(Violations(), IsEmpty()); }

  bool Becomes(const std::string& id, const std::string& step) const {
    return Eventually([&] { return PluginState(id) == step && LedgerState(id) == step; });
  }
};

TEST_F(Unstaging, UnderSwarmItFollowsTheLastUnpublishBeforeThatIsAnswered) {
  StartShim({"--engine", "swarm"});
  const std::string id = engine.VolumeInUse("data");
  ASSERT_OK(engine.Unpublish(id));
  EXPECT_EQ(PluginState(id), "attached");
  EXPECT_OK(engine.Detach(id));
  EXPECT_TRUE(Becomes(id, "created"));
  EXPECT_TRUE(Traces(R"("NodeUnstageVolume","volume_id":")" + id + R"(","origin":"shim")"));
}

TEST_F(Unstaging, UnderSwarmItsFailureGoesToTheEngineWhoseRetryTriesAgain) {
  StartShim({"--engine", "swarm"});
  const std::string id = engine.VolumeInUse("data");
  Faults("NodeUnstageVolume fail=INTERNAL");
  EXPECT_THAT(engine.Unpublish(id), HasCode(Code::kInternal, "told to fail"));
  Faults("");
  EXPECT_OK(engine.Unpublish(id));
  EXPECT_EQ(PluginState(id), "attached");
}

TEST_F(Unstaging, UnderSwarmTheStagingFolderIsMade) {
  StartShim({"--engine", "swarm"});
  const std::string id = engine.NewVolume("data");
  ASSERT_OK(engine.Attach(id));
  EXPECT_OK(engine.Call("NodeStageVolume", engine.StageText(id)));
}

TEST_F(Unstaging, WithNoEngineNamedTheEngineIsTrustedToSendIt) {
  StartShim();
  const std::string id = engine.VolumeInUse("data");
  ASSERT_OK(engine.Unpublish(id));
  EXPECT_EQ(PluginState(id), "staged");
}

TEST_F(Unstaging, OneThatComesEarlyIsAnsweredAndFollowsTheLastUnpublishAcrossARestart) {
  StartShim();
  const std::string id = engine.VolumeInUse("data");
  ASSERT_OK(engine.Publish(id, "second"));
  EXPECT_OK(engine.Unstage(id));
  ASSERT_OK(engine.Unpublish(id));
  CrashAndRestart();
  EXPECT_THAT(Started("NodeUnstageVolume"), IsEmpty());
  ASSERT_OK(engine.Unpublish(id, "second"));
  EXPECT_EQ(PluginState(id), "attached");
}

TEST_F(Unstaging, OneThatCameEarlyIsForgottenIfTheVolumeIsStagedAgain) {
  StartShim();
  const std::string id = engine.VolumeInUse("data");
  EXPECT_OK(engine.Unstage(id));
  ASSERT_OK(engine.Stage(id));
  CrashAndRestart();
  ASSERT_OK(engine.Unpublish(id));
  EXPECT_EQ(PluginState(id), "staged");
}

TEST_F(Unstaging, AStageThatTheEngineGaveUpOnIsNotLeftBehind) {
  StartShim({"--abandon-time", "100ms"});
  const std::string id = engine.NewVolume("data");
  ASSERT_OK(engine.Attach(id));
  Faults("NodeStageVolume hang after");
  do {
    ASSERT_THAT(engine.Within(absl::Milliseconds(100)).Stage(id), HasCode(Code::kDeadlineExceeded));
  } while (PluginState(id) != "staged");
  ASSERT_OK(engine.Call("Probe"));  // By now the shim knows that the caller has left.
  Faults("");
  EXPECT_TRUE(Becomes(id, "attached")) << LedgerState(id);
}

TEST_F(Unstaging, OneThatACrashCutShortIsFinishedUnasked) {
  StartShim();
  const std::string id = engine.VolumeInUse("data");
  ASSERT_OK(engine.Unpublish(id));
  Faults("NodeUnstageVolume hang fail=ABORTED");
  auto unstaged = Meanwhile([&] { return engine.Unstage(id); });
  ASSERT_TRUE(Eventually([&] { return !Started("NodeUnstageVolume").empty(); }));
  shim->Stop(SIGKILL);
  EXPECT_THAT(unstaged.get(), HasCode(Code::kUnavailable));
  plugin->Stop(SIGKILL);
  Faults("");
  StartPlugin();
  EXPECT_EQ(PluginState(id), "staged");
  StartShim();
  EXPECT_TRUE(Becomes(id, "attached")) << LedgerState(id);
}

TEST_F(Unstaging, AShimThatComesLateHarmsNoVolumeAndReleasesThemLater) {
  NEEDS_MOUNTS();
  const std::string shared = direct.VolumeInUse("shared");
  ASSERT_OK(direct.Publish(shared, "second"));
  const std::string other = direct.VolumeInUse("other");
  StartShim({"--engine", "swarm", "--abandon-time", "0"});

  ASSERT_OK(engine.Unpublish(shared));
  EXPECT_THAT(Started("NodeUnstageVolume"), IsEmpty());
  ASSERT_OK(engine.Unpublish(shared, "second"));
  EXPECT_EQ(PluginState(shared), "attached");
  EXPECT_EQ(PluginState(other), "published");
  ASSERT_OK(engine.Unpublish(other));
  for (const std::string& id : {shared, other}) {
    EXPECT_OK(engine.Detach(id));
    EXPECT_EQ(PluginState(id), "created");
  }
}

TEST_F(Unstaging, TheMountsOfAPluginInAnotherNamespaceCount) {
  NEEDS_MOUNTS();
  plugin.emplace(Words{"unshare", "--mount"} + SampleCommand(),
                 Variables{{"CSI_ENDPOINT", upstream}});
  ASSERT_TRUE(Eventually([&] { return direct.Call("Probe").ok(); }));
  const std::string id = direct.VolumeInUse("data");
  StartShim();
  EXPECT_OK(engine.Unstage(id));
  EXPECT_THAT(Started("NodeUnstageVolume"), IsEmpty());
  ASSERT_OK(engine.Unpublish(id));
  EXPECT_EQ(PluginState(id), "attached");
}

using Capabilities = Site;

TEST_F(Capabilities, SwarmIsToldThatAPluginAttachesAndTheShimAnswersForIt) {
  StartPlugin({"--no-attach"});
  StartShim();
  EXPECT_THAT(engine.Call("ControllerGetCapabilities").text,
              testing::Not(testing::HasSubstr("PUBLISH_UNPUBLISH_VOLUME")));
  StartShim({"--engine", "swarm"});
  EXPECT_THAT(engine.Call("ControllerGetCapabilities").text,
              testing::HasSubstr("PUBLISH_UNPUBLISH_VOLUME"));
  EXPECT_OK(engine.Attach(engine.NewVolume("data")));
  EXPECT_THAT(MethodsEnded(), ElementsAre("CreateVolume"));
}

}  // namespace
}  // namespace shim::harness
