#pragma once

#include "core/model/failover.h"
#include "core/model/policy.h"

// What the operator is told of failovers, before and after one.
namespace shim::core {

struct Report;

// "taken from node b after 34s, as its detach shuts a node out"
std::string InWords(const Failover& moved);

void DescribeFailovers(const std::vector<Failover>& failovers, absl::Time wall_clock,
                       Report& report);

// A volume that one node can keep from the others.
struct ExclusiveVolume {
  std::string name;
  bool single_node = true;
  bool local = false;  // Only one node can reach it.
};

// Which of them fail over by themselves, and what would make the others. It goes by `report.nodes`.
void DescribeReadiness(const Policy& policy, bool plugin_attaches,
                       const std::vector<ExclusiveVolume>& volumes, Report& report);

}  // namespace shim::core
