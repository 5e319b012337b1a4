#include "commands/disks/snapshots.h"

#include <gmock/gmock.h>

namespace shim::disks {
namespace {

using swarm::VolumeSnapshot;
using State = VolumeSnapshot::State;

VolumeSnapshot At(int second, State state = State::kReady) {
  return {.created = absl::FromUnixSeconds(second),
          .name = std::to_string(second),
          .source_id = "vol-1",
          .automatic = true,
          .state = state};
}

std::string Removed(const std::vector<VolumeSnapshot>& all, const VolumeSnapshot& taken, int keep) {
  std::string names;
  for (const VolumeSnapshot& one : Outdated(all, taken, keep)) names += one.name;
  return names;
}

TEST(Keep, CountsOnlySnapshotsThatAreReady) {
  const std::vector all = {At(1), At(2), At(3, State::kFailed), At(4, State::kTaking), At(5)};
  EXPECT_EQ(Removed(all, At(5), 1), "123");
  EXPECT_EQ(Removed(all, At(5), 2), "13");
  EXPECT_EQ(Removed(all, At(5), 3), "3");
}

TEST(Keep, RemovesOneThatIsNotReadyAfterADay) {
  std::vector all = {At(1, State::kTaking), At(2)};
  EXPECT_EQ(Removed(all, all[1], 5), "");
  all[1].created += absl::Hours(24);
  EXPECT_EQ(Removed(all, all[1], 5), "1");
}

TEST(Keep, SparesNamedAndNewerSnapshotsAndThoseOfOtherVolumes) {
  std::vector all = {At(1), At(2), At(3), At(4), At(5)};
  all[0].automatic = false;
  all[1].source_id = "vol-2";
  EXPECT_EQ(Removed(all, At(4), 1), "3");
}

TEST(Keep, ANamedSnapshotTakesNoAutomaticOnesPlace) {
  std::vector all = {At(1), At(2), At(3)};
  all[2].automatic = false;
  EXPECT_EQ(Removed(all, all[2], 1), "1");
}

}  // namespace
}  // namespace shim::disks
