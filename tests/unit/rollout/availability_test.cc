#include "commands/rollout/availability.h"

#include <gtest/gtest.h>

namespace shim::rollout {
namespace {

using http::Json;

Json Spec(const std::string& availability) {
  return {{"Availability", availability}, {"Labels", {{"zone", "a"}}}};
}

TEST(Availability, ANodeIsGivenBackAsItWas) {
  for (const char* own : {"active", "pause", "drain"}) {
    Json spec = Spec(own);
    for (const char* step : {"active", "pause", "drain"}) {
      SetAvailability(spec, step);
      EXPECT_EQ(spec["Availability"], step);
      EXPECT_EQ(OperatorsAvailability(spec), own);
    }
    GiveBack(spec);
    EXPECT_EQ(spec, Spec(own));
  }
}

TEST(Availability, WhatTheOperatorHasSetSinceCounts) {
  Json spec = Spec("active");
  SetAvailability(spec, "pause");
  spec["Availability"] = "drain";
  GiveBack(spec);
  EXPECT_EQ(spec, Spec("drain"));
}

TEST(Availability, APauseByTheLeadersShimIsNotTheOperators) {
  const auto paused_by_shim = [](Json spec) {
    spec["Availability"] = "pause";
    spec["Labels"]["csi-shim.paused.1"] = "";
    return spec;
  };
  for (const char* step : {"active", "pause", "drain"}) {
    Json spec = paused_by_shim(Spec("active"));
    SetAvailability(spec, step);
    EXPECT_FALSE(spec["Labels"].contains("csi-shim.paused.1")) << "the shim would undo " << step;
    GiveBack(spec);
    EXPECT_EQ(spec, Spec("active"));
  }
  Json spec = paused_by_shim(Spec("active"));
  SetSwapping(spec, "disks", std::nullopt);
  EXPECT_EQ(spec, Spec("active"));

  spec = Spec("pause");
  SetAvailability(spec, "active");
  spec = paused_by_shim(spec);
  GiveBack(spec);
  EXPECT_EQ(spec, Spec("pause"));
}

TEST(Availability, ANodeStaysPausedUntilTheSwapOfEachPluginHasEnded) {
  Json spec = Spec("active");
  SetAvailability(spec, "drain");
  SetSwapping(spec, "disks", Moved());
  SetSwapping(spec, "shares", Moved());
  SetSwapping(spec, "shares", std::nullopt);
  GiveBack(spec);
  EXPECT_EQ(spec["Availability"], "pause");
  SetSwapping(spec, "disks", std::nullopt);
  GiveBack(spec);
  EXPECT_EQ(spec, Spec("active"));
}

TEST(Availability, TheNextRunLearnsWhichServicesMustRunAgain) {
  Json spec = Spec("active");
  const Moved moved = {{"db", 1}, {"web", 3}};
  SetSwapping(spec, "disks", moved);
  SetAvailability(spec, "drain");
  GiveBack(spec);
  EXPECT_EQ(MovedFor(spec, "disks"), moved);
  EXPECT_EQ(MovedFor(spec, "shares"), Moved());
}

}  // namespace
}  // namespace shim::rollout
