#include "core/model/failover.h"

#include <gmock/gmock.h>

#include "core/failover/prospect.h"

namespace shim::core {
namespace {

using State = Failover::State;

// Every later release has to read these.
const std::map<std::string, std::string> kFormatOne = {
    {"format", "1"},        {"name", "vol-1 n3 17"},
    {"volume_id", "vol-1"}, {"volume", "db"},
    {"node_id", "n3"},      {"csi_node_id", "i-3"},
    {"node", "worker-3"},   {"outage", "17"},
    {"proof", "fence-url"}, {"down_since", "2023-11-14T22:13:20+00:00"},
    {"record", "v1"},       {"state", "moved"},
    {"node_off", "true"},   {"error", ""},
    {"took", "32.4s"}};

TEST(Failover, FormatOneIsReadAndWritten) {
  const Failover failover = {"vol-1",
                             "db",
                             "n3",
                             "i-3",
                             "worker-3",
                             17,
                             Proof::kFenceService,
                             absl::FromUnixSeconds(1'700'000'000),
                             "v1",
                             State::kMoved,
                             true,
                             "",
                             absl::Milliseconds(32'400)};
  EXPECT_EQ(*DecodeFailover(kFormatOne), failover);
  EXPECT_EQ(Encode(failover), kFormatOne);
}

TEST(Failover, AnythingElseIsNoProof) {
  for (const char* key : {"format", "proof", "state", "outage", "down_since", "took"}) {
    auto items = kFormatOne;
    items[key] = "2?";
    EXPECT_FALSE(DecodeFailover(items).ok()) << key;
  }
}

TEST(Failover, AProofHoldsOnlyForItsOutage) {
  const Failover fenced = {.outage = 1, .state = State::kFenced, .node_off = true};
  EXPECT_EQ(fenced.Renewed(fenced), fenced);
  const Failover later = fenced.Renewed({.outage = 2});
  EXPECT_EQ(later.state, State::kBegun);
  EXPECT_FALSE(later.node_off);
  EXPECT_EQ(later.name, fenced.name);
}

TEST(OwnProof, IsADetachOnlyWhereThatShutsOneNodeOut) {
  const Policy cloud = {.detach_fences = true};
  EXPECT_EQ(OwnProof(cloud, /*plugin_attaches=*/true, /*single_node=*/true), Proof::kDetach);
  EXPECT_FALSE(OwnProof(cloud, /*plugin_attaches=*/false, /*single_node=*/true));
  EXPECT_FALSE(OwnProof(cloud, /*plugin_attaches=*/true, /*single_node=*/false));
  EXPECT_FALSE(OwnProof({}, /*plugin_attaches=*/true, /*single_node=*/true));
}

TEST(ProspectOf, NeedsEveryCondition) {
  const Outage due = {"c", absl::Seconds(30), 3, 1, false, true, true, Proof::kDetach};
  EXPECT_TRUE(ProspectOf({}, due, nullptr, 1).due());
  EXPECT_FALSE(ProspectOf({.failover_after = std::nullopt}, due, nullptr, 1).proof);
  const std::vector<std::function<void(Outage&)>> changes = {
      [](Outage& one) { one.down_for = absl::Seconds(29); },
      [](Outage& one) { one.down_for.reset(); },
      [](Outage& one) { one.nodes = 2; },
      [](Outage& one) { one.rejoined = true; },
      [](Outage& one) { one.awaited = false; },
      [](Outage& one) { one.reachable = false; },
      [](Outage& one) { one.own_proof.reset(); }};
  for (size_t i = 0; i < changes.size(); ++i) {
    Outage outage = due;
    changes[i](outage);
    EXPECT_FALSE(ProspectOf({}, outage, nullptr, 1).due()) << i;
  }
}

TEST(ProspectOf, FencesNeitherANamesakeNorANodeThatTheClusterNeeds) {
  for (bool Outage::*const flag : {&Outage::has_namesake, &Outage::needed}) {
    Outage outage = {"c", absl::Seconds(30), 3, 1, false, true, true, Proof::kDetach};
    outage.*flag = true;
    EXPECT_TRUE(ProspectOf({}, outage, nullptr, 1).due());
    outage.own_proof = Proof::kFenceService;
    const Failover begun = {.outage = 1, .proof = Proof::kFenceService, .state = State::kBegun};
    EXPECT_FALSE(ProspectOf({}, outage, nullptr, 1).proof);
    EXPECT_FALSE(ProspectOf({}, outage, &begun, 1).proof);
  }
}

TEST(ProspectOf, LeavesALocalDiskEvenIfTimeIsTrusted) {
  Outage outage = {"c", absl::Hours(1), 3, 1, false, true, true, std::nullopt, absl::Minutes(1)};
  EXPECT_EQ(ProspectOf({}, outage, nullptr, 1).proof, Proof::kTime);
  outage.reachable = false;
  EXPECT_FALSE(ProspectOf({}, outage, nullptr, 1).proof);
}

TEST(ProspectOf, SeeksOnlyAProofThatTheSettingsStillAllow) {
  const Outage outage = {"c", absl::Seconds(30), 3, 1, false, true, true, Proof::kDetach};
  const Policy never = {.failover_after = std::nullopt};
  Failover open = {.outage = 1, .proof = Proof::kFenceService, .state = State::kBegun};
  EXPECT_EQ(ProspectOf({}, outage, &open, 1).proof, Proof::kDetach);
  open.proof = Proof::kDetach;
  EXPECT_FALSE(ProspectOf(never, outage, &open, 1).proof);
  open.state = State::kFenced;
  EXPECT_EQ(ProspectOf(never, outage, &open, 1).proof, Proof::kDetach);
}

}  // namespace
}  // namespace shim::core
