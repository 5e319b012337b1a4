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
class Steering : public testing::Test {
 protected:
  void Update(const Json& spec) {
    const Json before = service["Spec"];
    service = {{"Spec", spec}, {"PreviousSpec", before}};
  }
  void RollBack() {
    Update(Json(service["PreviousSpec"]));
    service["UpdateStatus"]["State"] = "rollback_started";
  }
  void Steer() { Update(SteeredSpec(service, "disk:latest", {"mine", "other"})); }
  void Unsteer() { Update(UnsteeredSpec(service)); }

  Json service = {{"Spec", SpecOf("db:2")}, {"PreviousSpec", SpecOf("db:1")}};
};

TEST_F(Steering, TheUsersOwnConstraintsStay) {
  Steer();
  EXPECT_EQ(SteeredBy(service), "disk:latest");
  EXPECT_THAT(http::Texts(service, {"Spec", "TaskTemplate", "Placement", "Constraints"}),
              testing::ElementsAre("node.id!=mine", "node.id!=other"));
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:2"));
  EXPECT_EQ(SteeredBy(service), "");
}

TEST_F(Steering, ARollbackAfterAnyNumberOfMovesReachesTheUsersEarlierSpec) {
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

TEST_F(Steering, AnUpdateDuringAMoveStands) {
  Steer();
  Json edited = service["Spec"];
  edited["TaskTemplate"]["ContainerSpec"]["Image"] = "db:3";
  Update(edited);
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:3"));
}

TEST_F(Steering, ARollbackOfADeployDuringAMoveGoesBackOneStep) {
  Steer();
  Update(SpecOf("db:3"));
  RollBack();
  Unsteer();
  EXPECT_EQ(service["Spec"], SpecOf("db:2"));
}

TEST_F(Steering, ALabelOfAnotherFormatIsLeftAlone) {
  service["Spec"]["Labels"][kSteeringLabel] = R"({"format": "2", "driver": "disk:latest"})";
  EXPECT_EQ(SteeredBy(service), "");
  EXPECT_EQ(UnsteeredSpec(service), service["Spec"]);
}

}  // namespace
}  // namespace shim::swarm_api
