#include <gmock/gmock.h>

#include "commands/mover/overview.h"
#include "commands/mover/restic.h"
#include "unit/mover/fake_platform.h"

namespace shim::mover {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr unsigned kSeeds = 400;

pb::Order Submit(FakePlatform& world, const std::string& request, absl::Duration every = {}) {
  pb::Order order;
  EXPECT_TRUE(Decode(R"({"name": "one", "driver": "disks", "request": )" + request + "}", order));
  *order.mutable_due() = admin::StampOf(world.now);
  order.set_every_seconds(absl::ToDoubleSeconds(every));
  while (!Put(world.store(), order).ok()) {
  }
  return order;
}

pb::Order Stored(const FakePlatform& world, const pb::Order& order) {
  return Load(world.store(), order).value().value_or(pb::Order());
}

// One runner after another, until there is no work. The operator may cancel it in between.
void RunAll(FakePlatform& world, const pb::Order& order, unsigned cancels_in_100) {
  for (int runner = 0; HasWork(Stored(world, order), world.now); ++runner) {
    ASSERT_LT(runner, 1000) << "it never ends";
    world.alive = true;
    const auto claim = ClaimRun(world, order, absl::StrCat(runner), NewId(), world.now);
    if (claim.ok() && *claim) CarryOut(world, world, **claim);
    if (pb::Order now = Stored(world, order); now.has_run() && world.Percent(cancels_in_100)) {
      now.set_cancelled(true);
      Put(world.store(), now).IgnoreError();
    }
  }
}

void ExpectNothingLeft(const FakePlatform& world) {
  EXPECT_THAT(world.running, IsEmpty());
  EXPECT_THAT(world.snapshots, IsEmpty());
  EXPECT_FALSE(world.locked);
  EXPECT_EQ(world.replicas, 1);
}

TEST(Run, ABackupIsMadeOnceOrNotAtAllAndLeavesNothing) {
  unsigned cancelled = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    FakePlatform world(seed);
    const pb::Order order =
        Submit(world, absl::StrCat(R"({"kind": "backup", "source": "data", "keep": 2, "stop": )",
                                   world.can.snapshots() ? "false}" : "true}"));
    RunAll(world, order, 30);
    ExpectNothingLeft(world);
    const pb::Order ended = Stored(world, order);
    EXPECT_THAT(world.volumes, ElementsAre("data"));
    EXPECT_FALSE(world.read_while_written);
    EXPECT_EQ(world.backups.size(), ended.last().backups_size());
    EXPECT_TRUE(ended.cancelled() || (ended.last().error().empty() && world.backups.size() == 1));
    cancelled += world.backups.empty() ? 1 : 0;
  }
  EXPECT_GT(cancelled, kSeeds / 50);
}

TEST(Run, TheLockOfATaskThatWasNeverSeenToRunIsRemoved) {
  for (const char* role : {"backup", "prune"}) {
    FakePlatform world(1);
    world.faults = false;
    world.dies_unseen = role;
    world.can.set_snapshots(true);
    const pb::Order order = Submit(world, R"({"kind": "backup", "source": "data", "keep": 2})");
    RunAll(world, order, 0);
    EXPECT_THAT(Stored(world, order).last().error(), testing::HasSubstr("its node is down"));
    ExpectNothingLeft(world);
  }
}

// A backup whose task of that role dies with the lock. Gives the order that is to remove it.
pb::Order LeaveLock(FakePlatform& world, const std::string& role, int lost_unlocks) {
  world.faults = false;
  world.dies_unseen = role;
  world.lost_unlocks = lost_unlocks;
  world.can.set_snapshots(true);
  const pb::Order order = Submit(world, R"({"kind": "backup", "source": "data", "keep": 2,
      "repository": "s3:host/bucket", "image": "own", "secrets": ["password"]})");
  RunAll(world, order, 0);
  EXPECT_THAT(Stored(world, order).last().warnings(),
              ElementsAre(HasSubstr("goes on cleaning up: it failed to remove restic's lock")));
  for (const pb::Order& rest : AllOf<pb::Order>(world.List("").value())) {
    if (rest.has_run()) return rest;
  }
  return {};
}

TEST(Run, ALockIsRemovedLaterIfTheTaskForThatIsLostToo) {
  for (const std::string role : {"backup", "prune"}) {
    FakePlatform world(1);
    RunAll(world, LeaveLock(world, role, 3), 0);
    ExpectNothingLeft(world);
    EXPECT_EQ(world.backups.size(), role == "prune" ? 1 : 0);
    ASSERT_EQ(world.unlocks.size(), 1);
    const tasks::Spec& unlock = world.unlocks[0];
    EXPECT_THAT(unlock.arguments, testing::Contains("s3:host/bucket"));
    EXPECT_THAT(unlock.secrets, ElementsAre("password"));
    EXPECT_EQ(unlock.image, "own");
    EXPECT_EQ(unlock.arguments.back().empty(), role == "prune") << "only a failed backup is undone";
  }
}

TEST(Run, ALockIsLeftToResticAfterHalfAnHour) {
  FakePlatform world(1);
  const pb::Order rest = LeaveLock(world, "backup", 1000);
  const absl::Time start = world.now;
  RunAll(world, rest, 0);
  EXPECT_FALSE(Stored(world, rest).has_request());
  EXPECT_THAT(world.now - start,
              testing::AllOf(testing::Gt(absl::Minutes(30)), testing::Lt(absl::Minutes(35))));
  EXPECT_THAT(world.running, IsEmpty());
}

TEST(Run, ATargetIsNeverFreedHalfFilled) {
  unsigned half = 0;
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    FakePlatform world(seed);
    if (world.Percent(50)) world.volumes.insert("new");
    const pb::Order order = Submit(
        world,
        R"({"kind": "restore", "subject": "data", "target": "new", "target_driver": "disks"})");
    RunAll(world, order, 50);
    ExpectNothingLeft(world);
    if (world.half_filled) EXPECT_TRUE(world.entries.contains("unfinishednew"));
    if (!Stored(world, order).cancelled()) EXPECT_FALSE(world.entries.contains("unfinishednew"));
    half += world.half_filled ? 1 : 0;
  }
  EXPECT_GT(half, 0);
}

TEST(Run, AVolumeThatIsWrittenIsNotReadWithoutASnapshot) {
  FakePlatform world(0);
  world.can.set_snapshots(true);
  world.can.set_snapshots_copy_files(true);
  const pb::Order order = Submit(world, R"({"kind": "backup", "source": "data"})");
  RunAll(world, order, 0);
  EXPECT_THAT(Stored(world, order).last().error(),
              HasSubstr("by db, and the plugin's snapshots only copy"));
  EXPECT_TRUE(Stored(world, order).last().needs_stop());
  EXPECT_THAT(world.backups, IsEmpty());
}

TEST(Schedule, RunsOnceForEachPeriodAndTellsOfOneThatIsMissed) {
  FakePlatform world(1);
  const absl::Time start = world.now;
  const pb::Order order =
      Submit(world, R"({"kind": "backup", "source": "data", "stop": true})", absl::Hours(1));
  for (; world.now < start + absl::Hours(10); world.now += absl::Minutes(1))
    RunAll(world, order, 0);
  EXPECT_EQ(world.backups.size(), 10);

  const auto problems = [&] {
    core::Report report;
    Describe(ReadOverview(world, "disks").value(), world.now, report);
    return report.notices;
  };
  world.now += absl::Minutes(330);
  EXPECT_THAT(problems().at(0).text, HasSubstr("has missed its run"));
  RunAll(world, order, 0);
  EXPECT_EQ(world.backups.size(), 11);
  EXPECT_EQ(admin::TimeOf(Stored(world, order).due()), start + absl::Hours(16));
  EXPECT_THAT(problems(), IsEmpty());
}

// A swarm stored this, and every later version must go on with it.
TEST(Schedule, OfFormat1IsRead) {
  const Entry entry = {"order", R"({"format":1,"name":"backup-data-1f3a","driver":"disks:latest",
      "request":{"kind":"backup","source":"data","repository":"s3:host/backups",
      "secrets":["RESTIC_PASSWORD"],"keep":2,"stop":true,"image":"restic"},"every_seconds":20,
      "due":"2027-01-02T08:00:00Z"})"};
  const pb::Order order = AllOf<pb::Order>({entry}).at(0);
  EXPECT_EQ(WordsFor(order.request()), "the backup of data to s3:host/backups");
  EXPECT_EQ(order.request().keep(), 2);
  EXPECT_TRUE(order.request().stop() && HasWork(order, absl::FromUnixSeconds(2'000'000'000)));
  EXPECT_THAT(AllOf<pb::Order>({{"order", R"({"format":2})"}}), IsEmpty());
}

TEST(Restic, ARepositoryLiesOnTheNetworkAndHasNoPassword) {
  for (const char* good :
       {"s3:host:9000/bucket", "sftp:me@host:/path", "rest:https://me@host:8000/"})
    EXPECT_TRUE(restic::CheckRepository(good).ok()) << good;
  for (const char* bad : {"", "/mnt/nas", "local:/mnt", "rest:https://me:hush@host", "s3:${x}"})
    EXPECT_FALSE(restic::CheckRepository(bad).ok()) << bad;
}

TEST(Restic, ItsOwnWordsAreTheError) {
  EXPECT_EQ(restic::ErrorIn(
                "{\"message_type\":\"status\",\"total_bytes\":5}\r\n"
                "{\"message_type\":\"exit_error\",\"message\":\"Fatal: wrong\\npassword\"}\r\n"),
            "Fatal: wrong password");
}

}  // namespace
}  // namespace shim::mover
