#include "engines/nomad/state/variables.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engines/nomad/state/names.h"

namespace shim::nomad {
namespace {

using ::testing::HasSubstr;

TEST(NomadNames, AnyIdGivesAValidPathOfItsOwn) {
  const std::string long_id(300, 'x');
  std::set<std::string> paths;
  const std::vector<std::string> ids = {"",      "a/b", "a.b",   "a-b",
                                        "zk[0]", "é",   long_id, long_id + "y"};
  for (const std::string& id : ids) {
    const std::string path = Paths(id).Attachment(id, id);
    EXPECT_THAT(path, testing::MatchesRegex("csi-shim(/[-_a-zA-Z0-9]+){4}"));
    EXPECT_LE(path.size(), 128);
    paths.insert(path);
  }
  EXPECT_EQ(paths.size(), ids.size());
}

// Shims of different versions must meet at the same paths.
TEST(NomadNames, StayTheSame) {
  EXPECT_EQ(Paths("aws-ebs").Lease("i-0abc"), "csi-shim/aws-ebs/lease/i-0abc");
  EXPECT_EQ(Key(""), "_cbf29ce484222325");
  EXPECT_EQ(Key("zk[0]"), "zk-0-_42b3f81fe7354434");
}

TEST(NomadRecords, NoSecretsIsNotTheSameAsUnknownSecrets) {
  using Names = std::optional<std::vector<std::string>>;
  for (const Names& names : {Names(), Names(std::in_place), Names({"key", "user"})}) {
    const Attachment record = {.volume_id = "v", .node = "n", .secret_names = names};
    EXPECT_EQ(DecodeAttachment({1, Encode(record)})->secret_names, names);
    const SavedVolume saved = {"{}", {{"team", "db"}, "v", names, true}};
    EXPECT_EQ(DecodeSavedVolume({1, Encode(saved)})->withheld.secret_names, names);
  }
}

TEST(NomadRecords, AMountKeepsTheStartOfALongError) {
  const Mount recorded = {"v", "i-0abc", "node-1", "busy" + std::string(70'000, '!')};
  const absl::StatusOr<Mount> read = DecodeMount({7, Encode(recorded)});
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_EQ(read->node_id, "node-1");
  EXPECT_EQ(read->error, recorded.error.substr(0, 1000));
  EXPECT_EQ(Paths("aws-ebs").Mount("v", "i-0abc"), "csi-shim/aws-ebs/mounted/i-0abc/v");
}

TEST(NomadRecords, AMountNeedNotNameUsersAndFitsHoweverManyItHas) {
  Mount mount = {"v", "i-0abc", "node-1"};
  EXPECT_FALSE(Encode(mount).contains("users"));
  EXPECT_TRUE(DecodeMount({7, Encode(mount)})->users.empty());
  mount.users = {"/csi/per-alloc/a1/db/rw", "/csi/per-alloc/a2/d,b/ro"};
  EXPECT_EQ(DecodeMount({7, Encode(mount)})->users, mount.users);
  for (int i = 0; i < 5000; ++i)
    mount.users.insert("/csi/per-alloc/" + std::to_string(i) + "/db/rw");
  EXPECT_LT(Encode(mount).at("users").size(), 40'000);
}

TEST(NomadRecords, AnotherFormatIsRefusedByName) {
  Items items = Encode(Attachment{.volume_id = "v", .node = "n"});
  items["format"] = "2";
  EXPECT_THAT(DecodeAttachment({1, items}).status().ToString(), HasSubstr("format \"2\""));
  EXPECT_THAT(DecodeSavedVolume({1, {{"format", "1"}}}).status().ToString(), HasSubstr("no item"));
}

}  // namespace
}  // namespace shim::nomad
