#include <gmock/gmock.h>

#include "engines/swarm/named/spec.h"
#include "engines/swarm/state/named_users.h"

namespace shim::swarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(VolumeSpec, HasOneWriterOnOneNodeByDefault) {
  const VolumeSpec spec = ParseSpec({{"server", " nas "}}).value();
  EXPECT_EQ(spec.sharing, Sharing::kOneWriter);
  EXPECT_TRUE(spec.single_node);
  EXPECT_EQ(spec.parameters, (core::Context{{"server", " nas "}}));
}

TEST(VolumeSpec, TakesItsOwnOptionsOutOfThePlugins) {
  const VolumeSpec spec = ParseSpec({{"csi-shim.size", " 20G"},
                                     {"csi-shim.sharing", "All"},
                                     {"csi-shim.secret.password", "nas-password"},
                                     {"csi-shim.topology", "zone=a"},
                                     {"csi-shim.mode", "0750"}})
                              .value();
  EXPECT_EQ(spec.size, int64_t{20} << 30);
  EXPECT_EQ(spec.sharing, Sharing::kAll);
  EXPECT_FALSE(spec.single_node);
  EXPECT_EQ(spec.secrets, (SecretIds{{"password", "nas-password"}}));
  EXPECT_EQ(spec.topology, (core::Topology{{{"zone", "a"}}}));
  EXPECT_EQ(spec.parameters, (core::Context{{"csi-shim.mode", "0750"}}));
}

TEST(VolumeSpec, NamesAnOptionThatIsWrong) {
  const core::Context wrong = {{"csi-shim.size", "big"},
                               {"csi-shim.sharing", "some"},
                               {"csi-shim.scope", ""},
                               {"csi-shim.topology", "zone"},
                               {"csi-shim.secret.", "name"}};
  for (const auto& [key, value] : wrong)
    EXPECT_THAT(ParseSpec({{key, value}}).status().message(), HasSubstr(key));
}

TEST(VolumeSpec, DiffersOnlyWhereTheVolumeGivesLessOrSomethingElse) {
  const Volume volume = {.sharing = Sharing::kOneWriter, .options = {{"share", "/export"}}};
  EXPECT_THAT(Differences({{"share", "/export"}, {"csi-shim.size", "1K"}}, volume, 2048),
              IsEmpty());
  EXPECT_THAT(
      Differences({{"share", "/other"}, {"csi-shim.size", "3K"}, {"csi-shim.sharing", "all"}},
                  volume, 2048),
      ElementsAre("csi-shim.sharing", "csi-shim.size", "share"));
}

template <typename T>
Cluster::List<T> ListOf(const T& item) {
  return std::make_shared<const std::vector<T>>(1, item);
}

NamedMount Expanded(NamedMount mount, int slot = 2) {
  const Cluster cluster = WithNamedUsers(
      {.tasks = ListOf(Task{.id = "t",
                            .service_id = "s",
                            .node_id = "n",
                            .slot = slot,
                            .named = {std::move(mount)}}),
       .services = ListOf(Service{.id = "s", .name = "kv", .labels = {{"a.b", "{{.Task.ID}}"}}}),
       .nodes = ListOf(Node{.id = "n", .name = "host"})});
  return cluster.tasks->front().named.front();
}

TEST(Templates, AreExpandedAsTheNodeWillExpandThem) {
  EXPECT_EQ(Expanded({"{{.Service.Name}}-{{ .Task.Slot }}"}).name, "kv-2");
  EXPECT_EQ(Expanded({"{{.Task.Name}}@{{.Node.Hostname}}"}).name, "kv.2.t@host");
  EXPECT_EQ(Expanded({"kv-{{.Task.Slot}}"}, /*slot=*/0).name, "kv-n");
  EXPECT_EQ(Expanded({.name = "kv", .options = {{"subDir", "{{.Task.Slot}}"}}}).options,
            (core::Context{{"subDir", "2"}}));
}

TEST(Templates, LeaveALabelsValueAsText) {
  const NamedMount mount = Expanded({R"({{index .Service.Labels "a.b"}})"});
  EXPECT_EQ(mount.name, "{{.Task.ID}}");
  EXPECT_EQ(mount.error, "");
}

TEST(Templates, ThatAreNotKnownAreNeverGuessed) {
  EXPECT_THAT(Expanded({"kv-{{.Task.Slot | printf \"%02s\"}}"}).error, HasSubstr("printf"));
  EXPECT_THAT(Expanded({"kv-{{.Task.Slot"}).error, HasSubstr("cannot expand"));
  EXPECT_THAT(Expanded({""}).error, HasSubstr("no name"));
}

}  // namespace
}  // namespace shim::swarm
