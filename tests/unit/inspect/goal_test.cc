#include "commands/inspect/goal.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "cluster.h"

namespace shim::inspect {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Claim(const std::string& node, const std::string& phase) {
  return "nodes: '" + node + "' claims { node: '" + node + "' phase: '" + phase + "' }";
}

std::string With(const std::string& text, const char* from, const char* to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

// The error, or else why it goes on waiting, or else "done".
std::string Verdict(GoalTracker& waiting, const std::string& report) {
  const api::Waited waited = waiting.Update(Seen(report));
  if (!waited.error().empty()) return "error: " + waited.error();
  return waited.left().empty() ? "done" : waited.left(0).reason();
}

TEST(GoalTracker, ANodeIsClearOnlyAfterTheUnmountAndTheDetach) {
  for (const char* name : {"b", "i-b", "bbbbbbbb"}) {
    GoalTracker waiting({.node = name});
    const std::string user = "users { name: 'db.1' node: 'b' }";
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(user + Claim("b", "in-use"))),
              "in use by db.1 on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("b", "unmounting"))),
              "not yet unmounted on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("b", "detaching"))),
              "not yet detached on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data("steps { state: 'attached' node: 'b' }")),
              "still attached on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("a", "in-use"))), "done");
  }
}

TEST(GoalTracker, ANamedVolumeHasToLeaveEveryNodeOrBeDeleted) {
  GoalTracker waiting({.volumes = {"data"}});
  EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("b", "in-use"))), "not yet unmounted on b");
  EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("a", "attaching"))), "being attached on a");
  EXPECT_EQ(Verdict(waiting, kOnManager + Data()), "done");
  EXPECT_EQ(Verdict(waiting, kOnManager), "done");
}

TEST(GoalTracker, ReattachedNeedsTheOldNodeLeftAndAnotherReached) {
  for (const Goal& goal : {Goal{{"data"}, "", true}, Goal{{}, "b", true}}) {
    GoalTracker waiting(goal);
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("b", "unmounting") + Claim("a", "in-use"))),
              "not yet unmounted on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("a", "attaching"))),
              "released, but not attached to another node");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("b", "in-use"))), "not yet unmounted on b");
    EXPECT_EQ(Verdict(waiting, kOnManager + Data(Claim("a", "in-use"))), "done");
  }
}

TEST(GoalTracker, WithoutAnAttachStepTheDetachIsNotWaitedFor) {
  const std::string nfs = With(kOnManager, "attaches: true", "attaches: false");
  GoalTracker waiting({.node = "b", .reattached = true});
  EXPECT_EQ(Verdict(waiting, nfs + Data(Claim("b", "unmounting"))), "not yet unmounted on b");
  EXPECT_EQ(Verdict(waiting, nfs + Data(Claim("b", "detaching"))),
            "released, but on no other node");
  const api::Waited waited =
      waiting.Update(Seen(nfs + Data(Claim("b", "detaching") + Claim("a", "in-use"))));
  EXPECT_TRUE(waited.left().empty());
  ASSERT_EQ(waited.skipped_size(), 1);
  EXPECT_THAT(waited.skipped(0).reason(), HasSubstr("has no attach step"));
}

TEST(GoalTracker, AViewFromBeforeTheWaitEndsNothing) {
  const std::string old = With(kOnManager, "seen { seconds: 100 }", "seen { seconds: 99 }");
  GoalTracker waiting({.volumes = {"data"}});
  EXPECT_THAT(Verdict(waiting, old), HasSubstr("has not asked the engine again"));
  EXPECT_THAT(Verdict(waiting, old + Data()), HasSubstr("has not asked the engine again"));
  EXPECT_EQ(Verdict(waiting, kOnManager + Data()), "done");
}

TEST(GoalTracker, SilenceIsNoEvidence) {
  GoalTracker waiting({.node = "b"});
  EXPECT_THAT(Verdict(waiting, With(kOnManager, "sees_cluster: true", "")),
              HasSubstr("API cannot be asked"));
  EXPECT_THAT(Verdict(waiting, With(kOnManager, "running: true", "")), HasSubstr("does not run"));
  EXPECT_EQ(Verdict(waiting, "shims { plugin: 'disks' running: true }"),
            "the plugin has not answered yet");
  EXPECT_EQ(Verdict(waiting, kOnManager), "done");
}

TEST(GoalTracker, AMistypedNameIsAnErrorAsSoonAsThatIsKnown) {
  GoalTracker for_volume({.volumes = {"dtaa"}});
  EXPECT_THAT(Verdict(for_volume, kOnManager + Data()), HasSubstr("the nearest is \"data\""));
  GoalTracker for_node({.node = "c"});
  EXPECT_THAT(Verdict(for_node, With(kOnManager, "sees_cluster: true", "")), HasSubstr("API"));
  EXPECT_EQ(Verdict(for_node, kOnManager), "error: the cluster has no node \"c\"");
  EXPECT_THAT(
      GoalTracker({.node = "c"}).Update(Seen("shims { running: true engine: 'none' }")).warnings(),
      ElementsAre(HasSubstr("could not be checked")));
}

TEST(GoalTracker, AWorkerWaitsForItsUnmountAndThenNamesTheManager) {
  GoalTracker waiting({.node = "b"});
  EXPECT_EQ(Verdict(waiting, kOnWorker + Data("steps { state: 'staged' node: 'b' }")),
            "still staged on b");
  EXPECT_THAT(Verdict(waiting, kOnWorker + Data()),
              testing::AllOf(testing::StartsWith("error: "),
                             testing::EndsWith("run on a: csi-shim wait --node b")));
  EXPECT_EQ(Verdict(waiting, With(kOnWorker, "attaches: true", "attaches: false") + Data()),
            "done");
}

TEST(GoalTracker, WarnsOnlyOfTheNodeWithTheOnlyController) {
  EXPECT_THAT(GoalTracker({.node = "a"}).Update(Seen(kOnManager)).warnings(),
              ElementsAre(HasSubstr("runs the only controller of disks")));
  EXPECT_TRUE(GoalTracker({.node = "b"}).Update(Seen(kOnManager)).warnings().empty());
  const std::string second = "nodes { name: 'c' csi_id: 'i-c' up: true controller: true }";
  EXPECT_TRUE(GoalTracker({.node = "a"}).Update(Seen(kOnManager + second)).warnings().empty());
}

}  // namespace
}  // namespace shim::inspect
