// Objects that releases made in a real swarm, as Docker lists them: format-1.json has those of
// 32030e7, and 6be24f3.json those of that release.
#include <gmock/gmock.h>

#include <fstream>

#include "engines/swarm/api/entries.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::Json;

Json Stored(const std::string& name, const std::string& file = "format-1") {
  return Json::parse(std::ifstream(SOURCE_DIR "/tests/unit/swarm_api/" + file + ".json")).at(name);
}

TEST(SwarmFormat1, AHolderIsKnown) {
  const swarm::Service service =
      ReadService(Stored("holder"), "disk:latest").value().value_or(swarm::Service());
  const swarm::Holder holder = {"i6b3ydbybntnateqj35sxfcxo", "sgsjrdjm0yn6so1cp0zjjy8nv", false};
  EXPECT_EQ(service.holder, holder);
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
    "Name": "db", "Driver": "disk:latest", "DriverOpts": {"tier": "fast"},
    "Labels": {"team": "db", "csi-shim.replacement.1": ""},
    "ClusterVolumeSpec": {
      "AccessMode": {"MountVolume": {}, "Scope": "single", "Sharing": "none"},
      "AccessibilityRequirements": {}, "Availability": "active", "Group": "databases",
      "CapacityRange": {"LimitBytes": 0, "RequiredBytes": 1048576},
      "Secrets": [{"Key": "token", "Secret": "qz002rwqkbc8a8fwa0w28syjs"}]}})"));
}

template <typename T>
T Open(Read<T> (*read)(const Json&, const std::string&), const std::string& name) {
  return read(Stored(name, "6be24f3"), "disk:latest").value().value_or(T());
}

TEST(Swarm6be24f3, AHolderIsKnownAndItsImageIsStillMade) {
  const swarm::Service service = Open(ReadService, "holder");
  const swarm::Holder holder = {"r3davrplk8y825kr1qarw9hcf", "i7n1vxwvu7lits2559a67f98p", false};
  EXPECT_EQ(service.holder, holder);
  EXPECT_EQ(HolderSpec("disk:latest", holder, "shared")["Name"], service.name);
  EXPECT_EQ(Stored("holder", "6be24f3")["Spec"]["TaskTemplate"]["ContainerSpec"]["Image"],
            kOwnImage);
}

TEST(Swarm6be24f3, AVolumeThatWasAdmittedNeedsNoNewGrant) {
  const swarm::Volume volume = Open(ReadVolume, "volume");
  EXPECT_EQ(volume.csi_id, "vol-1");
  ASSERT_EQ(volume.publications.size(), 1);
  EXPECT_TRUE(volume.publications.front().granted);
}

TEST(Swarm6be24f3, DisksOpenWhole) {
  const swarm::Disk grown = Open(ReadDisk, "grown");
  EXPECT_EQ(grown.size, 2 << 20);
  const swarm::Disk kept = Open(ReadDisk, "kept");
  const core::NewVolume disk = kept.kept.value_or(core::NewVolume());
  EXPECT_EQ(disk.id, "vol-3");
  EXPECT_EQ(disk.context.at("name"), "precious");
  EXPECT_EQ(core::TopologyText(disk.topology), "zone=west");
  EXPECT_EQ(DiskSpec("disk:latest", grown)["Labels"], Stored("grown", "6be24f3")["Spec"]["Labels"]);
  EXPECT_EQ(DiskSpec("disk:latest", kept)["Labels"], Stored("kept", "6be24f3")["Spec"]["Labels"]);
}

TEST(Swarm6be24f3, ASnapshotOpensWhole) {
  const swarm::VolumeSnapshot snapshot = Open(ReadSnapshot, "snapshot");
  EXPECT_EQ(std::tie(snapshot.name, snapshot.volume, snapshot.source_id, snapshot.csi_id),
            std::tie("nightly", "db", "vol-1", "snap-1"));
  EXPECT_EQ(snapshot.state, swarm::VolumeSnapshot::State::kReady);
  EXPECT_EQ(snapshot.size, 2 << 20);
  EXPECT_EQ(SnapshotSpec("disk:latest", snapshot)["Name"],
            Stored("snapshot", "6be24f3")["Spec"]["Name"]);
}

}  // namespace
}  // namespace shim::swarm_api
