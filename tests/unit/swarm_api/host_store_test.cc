#include "engines/swarm/api/host_store.h"

#include <gmock/gmock.h>

#include "lib/os/file.h"

namespace shim::swarm_api {
namespace {

using testing::HasSubstr;

class HostStoreTest : public testing::Test {
 protected:
  swarm::Volume Only() const { return store.Read().value().volumes->at(0); }

  os::TemporaryFolder folder = os::TemporaryFolder::Make().value();
  const std::string path = folder / "state/volumes.json";
  const HostStore store{folder / "state"};
};

// A host wrote that file, and every later version must open it.
TEST_F(HostStoreTest, OpensFormat1) {
  ASSERT_TRUE(os::MakeFolders(folder / "state").ok());
  const std::string text =
      os::ReadFile(SOURCE_DIR "/tests/unit/swarm_api/volumes-1.json", 1 << 20).value();
  ASSERT_TRUE(os::WriteFile(path, text).ok());
  const swarm::Cluster cluster = store.Read().value();
  const swarm::Volume& volume = cluster.volumes->at(0);
  EXPECT_EQ(volume.name, "first");
  EXPECT_EQ(volume.csi_id, "vol-1");
  EXPECT_EQ(volume.sharing, swarm::Sharing::kOneWriter);
  EXPECT_EQ(volume.context.at("name"), volume.NameInStorage());
  EXPECT_EQ(volume.publications.size(), 1);
  EXPECT_EQ(cluster.disks->at(0).size, 8 << 20);
  EXPECT_EQ(cluster.snapshots->at(0).name, "before");
  EXPECT_EQ(cluster.snapshots->at(0).source_id, "vol-1");
}

TEST_F(HostStoreTest, HasEachNameOnceAndLosesNoUpdate) {
  ASSERT_TRUE(store.Store(swarm::Volume{.name = "data"}).ok());
  EXPECT_TRUE(absl::IsAlreadyExists(store.Store(swarm::Volume{.name = "data"})));
  swarm::Volume first = Only();
  const swarm::Volume second = Only();
  first.csi_id = "vol-1";
  ASSERT_TRUE(store.Store(first).ok());
  EXPECT_TRUE(absl::IsAborted(store.Store(second)));
  EXPECT_EQ(Only().csi_id, "vol-1");
  ASSERT_TRUE(store.Remove(first.id).ok());
  EXPECT_TRUE(absl::IsNotFound(store.Store(first)));
}

TEST_F(HostStoreTest, NeverWritesOverAFileThatItCannotRead) {
  ASSERT_TRUE(os::MakeFolders(folder / "state").ok());
  for (const char* text : {R"({"format": 2, "objects": []})", R"({"format": 1, "obj)", ""}) {
    ASSERT_TRUE(os::WriteFile(path, text).ok());
    EXPECT_THAT(store.Read().status().message(), HasSubstr(path));
    EXPECT_FALSE(store.Store(swarm::Volume{.name = "data"}).ok());
    EXPECT_EQ(os::ReadFile(path, 1 << 20).value(), text);
  }
}

}  // namespace
}  // namespace shim::swarm_api
