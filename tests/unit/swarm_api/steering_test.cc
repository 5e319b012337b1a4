#include "engines/swarm/api/steering.h"

#include <gmock/gmock.h>

namespace shim::swarm_api {
namespace {

using http::Json;

Json SpecOf(const std::string& image) {
  return {{"Labels", Json::object()},
          {"TaskTemplate",
           {{"ContainerSpec", {{"Image", image}}},
            {"Placement", {{"Constraints", Json::array({"node.id!=mine"})}}}}}};
}

// A service that has been updated from db:1 to db:2, and what Swarm does with it.
class Moves : public testing::Test {
 protected:
  void Update(const Json& spec) {
    const Json before = service["Spec"];
    service = {{"Spec", spec}, {"PreviousSpec", before}};
  }
  void RollBack() {
    Update(Json(service["PreviousSpec"]));
    service["UpdateStatus"]["State"] = "rollback_started";
  }
  void Steer() {
    const auto steering = Steered(service, "disk:latest", {"mine", "other"}, load);
    configs[http::Text(steering->config, {"Name"})] = {{"Spec", steering->config}};
    Update(steering->spec);
  }
  void Unsteer() { Update(*UnsteeredSpec(service, load)); }

  std::map<std::string, Json> configs;
  LoadSpec load = [this](const std::string& name) { return SpecIn(configs[name]); };
  Json service = {{"Spec", SpecOf("db:2")}, {"PreviousSpec", SpecOf("db:1")}};
};

TEST_F(Moves, TheUsersOwnConstraintsStay) {
  Steer();
  EXPECT_EQ(SteeredBy(service), "disk:latest");
  EXPECT_THAT(http::Texts(service, {"Spec", "TaskTemplate", "Placement", "Constraints"}),
              testing::ElementsAre("node.id!=mine", "node.id!=other"));
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:2"));
  EXPECT_EQ(SteeredBy(service), "");
}

TEST_F(Moves, ARollbackAfterAnyNumberOfMovesReachesTheUsersEarlierSpec) {
  for (int moves = 0; moves < 3; ++moves) {
    Steer();
    Unsteer();
  }
  RollBack();
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:1"));
  RollBack();
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:2"));
}

TEST_F(Moves, AnUpdateDuringAMoveStands) {
  Steer();
  Json edited = service["Spec"];
  edited["TaskTemplate"]["ContainerSpec"]["Image"] = "db:3";
  Update(edited);
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:3"));
}

TEST_F(Moves, ARollbackOfADeployDuringAMoveGoesBackOneStep) {
  Steer();
  Update(SpecOf("db:3"));
  RollBack();
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:2"));
}

TEST_F(Moves, ALabelOfAnotherFormatIsLeftAlone) {
  service["Spec"]["Labels"][kSteeringLabel] = R"({"format": "2", "driver": "disk:latest"})";
  EXPECT_EQ(SteeredBy(service), "");
  EXPECT_EQ(*UnsteeredSpec(service, load), service["Spec"]);
}

TEST_F(Moves, TheEarlierSpecIsInAConfigAndNotInALabel) {
  service["PreviousSpec"]["TaskTemplate"]["ContainerSpec"]["Env"] = {"PASSWORD=hunter2"};
  const Json earlier = service["PreviousSpec"];
  Steer();
  EXPECT_THAT(http::Dump(service["Spec"]), testing::Not(testing::HasSubstr("hunter2")));
  ASSERT_THAT(PreviousSpecsOf(service), testing::SizeIs(1));
  EXPECT_EQ(*load(*PreviousSpecsOf(service).begin()), earlier);
}

TEST_F(Moves, ALabelThatHoldsTheEarlierSpecStillLeadsARollback) {
  Json steered = SpecOf("db:2");
  steered["Labels"][kSteeringLabel] = http::Dump({{"format", "1"},
                                                  {"driver", "disk:latest"},
                                                  {"added", Json::array()},
                                                  {"previous", SpecOf("db:1")}});
  Update(steered);
  Unsteer();
  RollBack();
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:1"));
}

TEST_F(Moves, AConfigThatCannotBeReadLeavesTheRollbackUndecided) {
  Steer();
  Unsteer();
  RollBack();
  load = [](const std::string& /*name*/) { return absl::UnavailableError("no leader"); };
  EXPECT_EQ(UnsteeredSpec(service, load).status(), absl::UnavailableError("no leader"));
}

}  // namespace
}  // namespace shim::swarm_api
