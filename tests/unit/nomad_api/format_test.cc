// Variables that releases wrote in a real cluster, by their paths: format-1.json has those of
// 32030e7, and 6be24f3.json those of that release.
#include <gmock/gmock.h>

#include <fstream>

#include "engines/nomad/api/objects.h"
#include "engines/nomad/state/names.h"
#include "engines/nomad/state/variables.h"

namespace shim::nomad_api {
namespace {

using http::Json;
using testing::ElementsAre;
using testing::Optional;

const nomad::Paths kPaths("sample");

nomad::Variable Stored(const std::string& path, const std::string& file = "format-1") {
  const Json all = Json::parse(std::ifstream(SOURCE_DIR "/tests/unit/nomad_api/" + file + ".json"));
  return VariableOf(all.at(path)).value();
}

TEST(NomadFormat1, LeasesNameTheirHolder) {
  for (const std::string& path : {kPaths.Acting(), kPaths.Lease("disk-n3")}) {
    const nomad::Holder holder = nomad::HolderOf(Stored(path));
    EXPECT_EQ(holder.process, "b27c521e-f9a2-7e32-ff7e-642f69f7f92b/bae6268079669828");
    EXPECT_EQ(holder.node_id, "326e75be-b74c-07ed-d3c5-a1389349880a");
  }
}

TEST(NomadFormat1, AnAttachmentOpensWhole) {
  const nomad::Variable variable = Stored(kPaths.Attachment("vol-1", "disk-n3"));
  const nomad::Attachment attachment = nomad::DecodeAttachment(variable).value();
  EXPECT_EQ(attachment.volume_id, "vol-1");
  EXPECT_EQ(attachment.node, "disk-n3");
  EXPECT_TRUE(attachment.settled);
  EXPECT_THAT(attachment.secret_names, Optional(ElementsAre("password")));
  EXPECT_EQ(nomad::Encode(attachment), variable.items);
}

TEST(NomadFormat1, ASavedRegistrationOpensWhole) {
  const nomad::Variable variable = Stored(kPaths.Saved({"default", "db"}));
  const nomad::SavedVolume saved = nomad::DecodeSavedVolume(variable).value();
  EXPECT_EQ(saved.name().ToString(), "db@default");
  EXPECT_EQ(saved.withheld.csi_id, "vol-1");
  EXPECT_TRUE(saved.withheld.mount_flags);
  EXPECT_THAT(saved.withheld.secret_names, Optional(ElementsAre("password")));
  EXPECT_EQ(Json::parse(saved.spec)["Parameters"]["tier"], "fast");
  EXPECT_EQ(nomad::Encode(saved), variable.items);
}

TEST(Nomad6be24f3, AMountAndItsAttachmentOpenWhole) {
  const nomad::Mount mount =
      nomad::DecodeMount(Stored(kPaths.Mount("vol-1", "disk-n1"), "6be24f3")).value();
  EXPECT_EQ(mount.volume_id, "vol-1");
  EXPECT_EQ(mount.node, "disk-n1");
  EXPECT_EQ(mount.node_id, nomad::HolderOf(Stored(kPaths.Acting(), "6be24f3")).node_id);
  EXPECT_FALSE(mount.read_only);  // It does not say, so it counts as a writer's.
  const nomad::Variable attached = Stored(kPaths.Attachment("vol-1", "disk-n1"), "6be24f3");
  EXPECT_EQ(nomad::Encode(nomad::DecodeAttachment(attached).value()), attached.items);
}

}  // namespace
}  // namespace shim::nomad_api
