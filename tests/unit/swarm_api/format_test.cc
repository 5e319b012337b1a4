// format-1.json holds objects that release 32030e7 made in a real swarm, as Docker lists them.
#include <gmock/gmock.h>

#include <fstream>

#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::Json;

Json Stored(const std::string& name) {
  return Json::parse(std::ifstream(SOURCE_DIR "/tests/unit/swarm_api/format-1.json")).at(name);
}

TEST(SwarmFormat1, AHolderIsKnownAndMarkedForRenewal) {
  const swarm::Service service =
      ReadService(Stored("holder"), "disk:latest").value().value_or(swarm::Service());
  const swarm::Holder holder = {"i6b3ydbybntnateqj35sxfcxo", "sgsjrdjm0yn6so1cp0zjjy8nv", false};
  EXPECT_EQ(service.holder, holder);
  EXPECT_TRUE(service.on_own_network);
  // Old and new shims run side by side during an upgrade, and must not place two.
  EXPECT_EQ(HolderSpec("disk:latest", holder, "shared")["Name"], service.name);
}

TEST(SwarmFormat1, ASavedRecordIsRestoredWhole) {
  const swarm::Saved saved =
      ReadSaved(Stored("saved"), "disk:latest").value().value_or(swarm::Saved());
  ASSERT_TRUE(saved.readable);
  EXPECT_EQ(saved.volume_id, "mfq6k5u54swespqa7admbeb9p");
  EXPECT_EQ(saved.answer.id, "vol-2");
  EXPECT_EQ(saved.answer.capacity, 1 << 20);
  EXPECT_EQ(saved.answer.context, (core::Context{{"name", "db"}}));
  EXPECT_EQ(RestoredSpec(Json::parse(saved.whole)), Json::parse(R"({
    "Name": "db", "Driver": "disk:latest", "Labels": {"team": "db"}, "DriverOpts": {"tier": "fast"},
    "ClusterVolumeSpec": {
      "AccessMode": {"MountVolume": {}, "Scope": "single", "Sharing": "none"},
      "AccessibilityRequirements": {}, "Availability": "active", "Group": "databases",
      "CapacityRange": {"LimitBytes": 0, "RequiredBytes": 1048576},
      "Secrets": [{"Key": "token", "Secret": "qz002rwqkbc8a8fwa0w28syjs"}]}})"));
}

}  // namespace
}  // namespace shim::swarm_api
