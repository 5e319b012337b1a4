#include "engines/swarm/sharing/occupancy.h"

#include <gmock/gmock.h>

#include "engines/swarm/state/attachments.h"
#include "unit/core/fake_world.h"

namespace shim::swarm {
namespace {

using testing::ElementsAre;

template <typename T>
Cluster::List<T> ListOf(std::vector<T> items) {
  return std::make_shared<const std::vector<T>>(std::move(items));
}

Task Assigned(const std::string& service, const std::string& node, bool writes) {
  return {.id = service + "." + node,
          .service_id = service,
          .node_id = node,
          .progress = Progress::kAssigned,
          .mounts = {{"db", "v1", writes}}};
}

Task Running(const std::string& service, const std::string& node, int64_t version) {
  Task task = Assigned(service, node, /*writes=*/true);
  task.progress = Progress::kRunning;
  task.version = version;
  return task;
}

// A volume for one writer, on the nodes a and b, and a former a that is away. The service "writers"
// is global.
class OccupancyTest : public core::FakeWorld {
 protected:
  Occupancy Table(std::vector<Publication> marks, std::vector<Task> tasks,
                  std::vector<Service> own = {}) {
    const Volume volume = {.id = "v1",
                           .name = "db",
                           .csi_id = "vol-1",
                           .ours = true,
                           .single_node = false,
                           .sharing = Sharing::kOneWriter,
                           .publications = std::move(marks)};
    own.insert(own.end(), {{.id = "writers", .global = true}, {.id = "reader"}});
    const Cluster cluster = {
        .volumes = ListOf<Volume>({volume}),
        .tasks = ListOf(std::move(tasks)),
        .services = ListOf(std::move(own)),
        .saved = ListOf<Saved>({}),
        .nodes = ListOf<Node>({{.id = "away", .name = "away", .csi_id = "a"},
                               {.id = "a", .name = "a", .csi_id = "a", .up = true},
                               {.id = "b", .name = "b", .csi_id = "b", .up = true}})};
    const ClusterView& view = seen.emplace(Self(), cluster, absl::UnixEpoch(), NodeFacts(), policy);
    return {view, ledger, *view.FindVolume("v1")};
  }

  ~OccupancyTest() override { executor.Stop(); }

  core::Ledger ledger{world, policy};
  std::optional<ClusterView> seen;
};

// The writer on a may be starting, and a holder on b would let the one there in too.
TEST_F(OccupancyTest, KeepsTheWritersPlaceWhenAReaderIsStrandedElsewhere) {
  const Holder on_a = {"v1", "a", /*writer=*/true};
  const Occupancy::HolderPlan plan =
      Table({{"a", Phase::kInUse}},
            {Assigned("writers", "a", true), Assigned("writers", "b", true),
             Assigned("reader", "b", false)},
            {{.id = "holder", .holder = on_a}})
          .PlanHolders({"b"});
  EXPECT_THAT(plan.holders, ElementsAre(on_a));
  EXPECT_THAT(plan.refused, ElementsAre(testing::Key("b")));
}

TEST_F(OccupancyTest, ANodeThatListsNoTaskMayStillHaveAWriter) {
  const Occupancy table =
      Table({{"a", Phase::kUnmounting}, {"b"}}, {Assigned("writers", "b", true)});
  EXPECT_THAT(table.ObjectionTo("b").value_or(Objection()).text,
              testing::HasSubstr("node a may have it"));
}

TEST_F(OccupancyTest, AReaderMayJoinAWriter) {
  const Occupancy table = Table({{"a", Phase::kInUse}, {"b"}},
                                {Running("writers", "a", 1), Assigned("reader", "b", false)});
  EXPECT_FALSE(table.ObjectionTo("b").has_value());
}

TEST_F(OccupancyTest, OfTwoNodesThatWaitTheFirstIsGrantedUnlessAGrantIsOnItsWay) {
  const std::vector<Publication> marks = {{"a", Phase::kInUse}, {"b", Phase::kInUse}};
  const std::vector<Task> tasks = {Assigned("writers", "a", true), Assigned("writers", "b", true)};
  EXPECT_FALSE(Table(marks, tasks).ObjectionTo("a").has_value());
  EXPECT_TRUE(Table(marks, tasks).ObjectionTo("b").has_value());

  const Service query = {.id = "query",
                         .query = Query{.node_id = "b", .requests = {.grants = {{"v1", {"1.1"}}}}}};
  EXPECT_TRUE(Table(marks, tasks, {query}).ObjectionTo("a").has_value());
  EXPECT_FALSE(Table(marks, tasks, {query}).ObjectionTo("b").has_value());
}

TEST_F(OccupancyTest, OfTwoWritersThatRunTheLaterOneIsInTheWrong) {
  const auto clashes = Table({{"a", Phase::kInUse}, {"b", Phase::kInUse}},
                             {Running("writers", "a", 9), Running("writers", "b", 7)})
                           .Clashes();
  ASSERT_EQ(clashes.size(), 1);
  EXPECT_EQ(clashes.front().later->id, "writers.a");
}

TEST_F(OccupancyTest, AWriterCountsBeforeItsHealthCheckHasPassed) {
  Task starting = Running("reader", "a", 9);
  starting.progress = Progress::kAssigned;
  starting.state = "starting";
  const auto clashes =
      Table({{"a", Phase::kInUse}}, {Running("writers", "a", 7), starting}).Clashes();
  ASSERT_EQ(clashes.size(), 1);
  EXPECT_EQ(clashes.front().later->id, "reader.a");
}

TEST_F(OccupancyTest, ANodeThatIsAwayMayHaveHadAGrant) {
  const Occupancy table =
      Table({{"a", Phase::kInUse}, {"away", Phase::kInUse}},
            {Assigned("writers", "a", true), Assigned("writers", "away", true)});
  EXPECT_THAT(table.ObjectionTo("a").value_or(Objection()).text,
              testing::HasSubstr("node away may have it"));
}

TEST_F(OccupancyTest, OfTwoNodesWithOneCsiIdTheOneThatIsUpIsMeant) {
  Table({}, {});
  EXPECT_EQ(seen ? seen->NodeWithCsiId("a")->id : "", "a");
}

TEST(AttachStates, ANewTermForgetsAllButWhatIsOwedOrNotOwed) {
  using enum AttachState;
  for (const AttachState state : {kAsked, kOutOfReach, kKeptOut, kGranted})
    EXPECT_EQ(After(state, AttachEvent::kNewTerm), kPlain);
  for (const AttachState state : {kDeclined, kDropped})
    EXPECT_EQ(After(state, AttachEvent::kNewTerm), state);
}

TEST(AttachStates, ARefusalIsNotEndedByAGrantNorAnOwedDetachByADecline) {
  EXPECT_EQ(After(AttachState::kKeptOut, AttachEvent::kGrant), AttachState::kKeptOut);
  EXPECT_EQ(After(AttachState::kDropped, AttachEvent::kDecline), AttachState::kDropped);
}

}  // namespace
}  // namespace shim::swarm
