#include "engines/swarm/sharing/admission.h"

#include <gmock/gmock.h>

namespace shim::swarm {
namespace {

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

// The writer on a may be starting, and a holder on b would let the one there in too.
TEST(Admission, KeepsTheWritersPlaceWhenAReaderIsStrandedElsewhere) {
  const Volume volume = {.id = "v1",
                         .name = "db",
                         .csi_id = "vol-1",
                         .ours = true,
                         .single_node = false,
                         .sharing = Sharing::kOneWriter,
                         .publications = {{"a", Phase::kInUse}}};
  const ClusterView view(
      {},
      {.volumes = ListOf<Volume>({volume}),
       .tasks = ListOf<Task>({Assigned("writers", "a", true), Assigned("writers", "b", true),
                              Assigned("reader", "b", false)}),
       .services = ListOf<Service>({{.id = "writers", .global = true}, {.id = "reader"}}),
       .saved = ListOf<Saved>({}),
       .nodes = ListOf<Node>({{.id = "a", .csi_id = "a"}, {.id = "b", .csi_id = "b"}})},
      absl::UnixEpoch(), {});
  const Holder on_a = {"v1", "a", /*writer=*/true};

  const Admission admission = Admit(view, volume, {on_a}, {"b"});

  EXPECT_THAT(admission.holders, testing::ElementsAre(on_a));
  EXPECT_THAT(admission.refused, testing::ElementsAre(testing::Key("b")));
}

}  // namespace
}  // namespace shim::swarm
