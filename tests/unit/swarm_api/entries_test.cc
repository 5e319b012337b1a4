#include "engines/swarm/api/entries.h"

#include <gmock/gmock.h>

#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

http::Json Config(const std::string& role, const std::string& entry) {
  http::Json labels = Labels("disk:latest", role);
  labels[kEntryLabel] = entry;
  return {{"ID", "c1"}, {"Version", {{"Index", 7}}}, {"Spec", {{"Labels", labels}}}};
}

// These texts are format 1, which every later version has to read.
TEST(Entries, ADiskIsReadAndWrittenWhole) {
  const std::string text =
      R"({"asked":3,"disk_due":true,"error":"busy","file_system_due":true,"id":"vol-1",)"
      R"("kept":{"capacity":1,"context":{"share":"/a"},"topology":[{"zone":"x"}]},"size":2})";
  const core::NewVolume kept = {"vol-1", 1, {{"share", "/a"}}, {{{"zone", "x"}}}};
  const swarm::Disk disk = {"c1", 7, "vol-1", 2, 3, true, true, "busy", kept};
  EXPECT_EQ(*ReadDisk(Config("disk", text), "disk:latest"), disk);
  EXPECT_EQ(DiskSpec("disk:latest", disk)["Labels"][kEntryLabel], text);
}

TEST(Entries, ASnapshotIsReadAndWrittenWhole) {
  const std::string text =
      R"({"automatic":true,"error":"","id":"snap-1","name":"n","removed":true,)"
      R"("secret_ids":{"key":"s1"},"size":5,"source_id":"vol-1","state":"ready","volume":"db"})";
  const swarm::VolumeSnapshot snapshot = {"c1",
                                          7,
                                          absl::UnixEpoch(),
                                          "n",
                                          "db",
                                          "vol-1",
                                          {{"key", "s1"}},
                                          true,
                                          swarm::VolumeSnapshot::State::kReady,
                                          true,
                                          "snap-1",
                                          5};
  EXPECT_EQ(*ReadSnapshot(Config("snapshot", text), "disk:latest"), snapshot);

  swarm::VolumeSnapshot whole = snapshot;
  whole.absent = whole.given_up = true;
  whole.options = {{"pool", "fast"}};
  const std::string written = SnapshotSpec("disk:latest", whole)["Labels"][kEntryLabel];
  EXPECT_EQ(*ReadSnapshot(Config("snapshot", written), "disk:latest"), whole);
}

TEST(Entries, ThoseOfAnotherPluginOrFormatAreLeftAlone) {
  http::Json config = Config("disk", R"({"id":"vol-1"})");
  EXPECT_NE(*ReadDisk(config, "disk:latest"), std::nullopt);
  EXPECT_EQ(*ReadDisk(config, "other:latest"), std::nullopt);
  config["Spec"]["Labels"][kFormatLabel] = "2";
  EXPECT_EQ(*ReadDisk(config, "disk:latest"), std::nullopt);
}

}  // namespace
}  // namespace shim::swarm_api
