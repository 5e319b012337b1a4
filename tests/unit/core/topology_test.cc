#include "core/model/topology.h"

#include <gmock/gmock.h>

namespace shim::core {
namespace {

const Segments kNode = {{"region", "eu"}, {"zone", "a"}};

TEST(Topology, ANodeMustMatchEverySegmentOfOnePlace) {
  EXPECT_TRUE(Allows({{{"zone", "a"}}}, kNode));
  EXPECT_TRUE(Allows({{{"zone", "b"}}, {{"region", "eu"}, {"zone", "a"}}}, kNode));
  EXPECT_FALSE(Allows({{{"region", "eu"}, {"zone", "b"}}}, kNode));
  EXPECT_FALSE(Allows({{{"rack", "7"}}}, kNode));
}

TEST(Topology, TheCaseCountsOnlyInValues) {
  EXPECT_TRUE(Allows({{{"Zone", "a"}}}, kNode));
  EXPECT_FALSE(Allows({{{"zone", "A"}}}, kNode));
}

TEST(Topology, HavingNoneRulesNothingOut) {
  EXPECT_TRUE(Allows({}, kNode));
  EXPECT_TRUE(Allows({{{"zone", "b"}}}, {}));
  const Topology with_empty_place = {Segments(), {{"zone", "b"}}};
  EXPECT_TRUE(Allows(with_empty_place, kNode));
  EXPECT_TRUE(Allows(ParseTopology(TopologyText(with_empty_place)), kNode));
}

TEST(Topology, ItsTextMeansTheSame) {
  const Topology two = {kNode, {{"zone", "b"}}};
  EXPECT_EQ(TopologyText(two), "region=eu,zone=a or zone=b");
  EXPECT_EQ(ParseTopology(TopologyText(two)), two);
  const Segments odd = {{"site", "east or west, rack=7"}};
  EXPECT_TRUE(Allows(ParseTopology(TopologyText({odd})), odd));
  EXPECT_FALSE(Allows(ParseTopology(TopologyText({odd})), {{"site", "east"}}));
}

}  // namespace
}  // namespace shim::core
