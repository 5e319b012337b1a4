#include "core/ledger/notes.h"
#include "fake_world.h"

namespace shim::core {
namespace {

constexpr Notes<std::string> kNodes("node/");

using Commit = FakeWorld;

TEST_F(Commit, SyncsEditsThatWereWrittenEarlier) {
  Ledger ledger(world, policy);
  kNodes.Set(ledger, "a", "csi-a");
  Pass(absl::Seconds(1));
  ASSERT_EQ(writes.size(), 1);
  ASSERT_FALSE(writes.back().sync);

  for (int i = 0; i < 2; ++i) {
    executor.Spawn(ledger.Commit(/*sync=*/true));
    Pass(absl::Seconds(1));
    EXPECT_EQ(writes.size(), 2);
    EXPECT_TRUE(writes.back().sync);
  }
}

TEST_F(Commit, MarksAGapUntilADiskThatHungHasCaughtUp) {
  Ledger ledger(world, policy);
  async::Future<absl::Status> hung;
  slow_write = hung;
  kNodes.Set(ledger, "a", "csi-a");
  executor.Spawn(ledger.Commit(/*sync=*/true));
  Pass(Ledger::kPatience);
  EXPECT_TRUE(marked_gap);

  kNodes.Set(ledger, "b", "csi-b");
  executor.Spawn(ledger.Commit(/*sync=*/true));
  Pass(absl::Seconds(1));
  slow_write.emplace();
  hung.Resolve(absl::OkStatus());
  Pass(absl::Seconds(1));
  EXPECT_TRUE(marked_gap) << "the second edit is not written yet";

  slow_write->Resolve(absl::OkStatus());
  Pass(absl::Seconds(1));
  EXPECT_FALSE(marked_gap);
}

}  // namespace
}  // namespace shim::core
