#include "core/failover/history.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "core/failover/prospect.h"
#include "core/model/report.h"

namespace shim::core {
namespace {

constexpr size_t kMostNames = 8;

// The words that follow a list of volumes, and the remedy.
using Readiness = std::pair<std::string, std::string>;

Readiness ReadinessOf(const Policy& policy, bool plugin_attaches, const ExclusiveVolume& volume,
                      const std::vector<NodeReport>& nodes) {
  const std::string wait = "volumes that wait for you if their node dies, as ";
  if (volume.local) return {"volumes that wait for their node, as no other can reach them", ""};
  const std::optional<Proof> proof = OwnProof(policy, plugin_attaches, volume.single_node);
  const auto away = std::ranges::count(nodes, false, &NodeReport::up);
  const bool majority = 2 * (away + 1) < std::ssize(nodes);
  if (proof && policy.failover_after && majority) {
    return {absl::StrCat("volumes that fail over by themselves, by ",
                         proof == Proof::kDetach ? "their detach" : "fence-url",
                         ", once their node has been down for ",
                         absl::FormatDuration(*policy.failover_after)),
            ""};
  }
  if (policy.node_gone_after) {
    return {"volumes that move without a proof, once their node has been down for " +
                absl::FormatDuration(*policy.node_gone_after),
            ""};
  }
  if (!proof) {
    const bool may_fence = plugin_attaches && volume.single_node;
    return {wait + "nothing can prove that it writes no more",
            absl::StrCat("set fence-url to a service that switches a node off",
                         may_fence ? "; or set detach-fences, if a detach shuts a node out" : "")};
  }
  if (!policy.failover_after) return {wait + "failover-after is \"never\"", "set it to 30s"};
  return {wait + "half of the nodes would then be down",
          away > 0 ? "bring back or remove the nodes that are down" : "add a third node"};
}

}  // namespace

std::string InWords(const Failover& moved) {
  constexpr std::array kProofs = {"the detach has shut it out", "the fence service has fenced it",
                                  "the operator has said that it is off",
                                  "the operator has chosen to trust time"};
  return absl::StrCat("taken from node ", moved.node_name, " ", absl::FormatDuration(moved.took),
                      " after that went down, as ", kProofs.at(static_cast<size_t>(moved.proof)));
}

void DescribeFailovers(const std::vector<Failover>& failovers, absl::Time wall_clock,
                       Report& report) {
  std::vector<Failover> moved = failovers;
  std::erase_if(moved, [&](const Failover& one) {
    return one.state < Failover::State::kMoved || one.HasExpired(wall_clock);
  });
  std::ranges::sort(moved, {}, &Failover::down_since);
  for (const Failover& one : moved) {
    const std::string time =
        absl::FormatTime("%Y-%m-%d %H:%M UTC", one.down_since + one.took, absl::UTCTimeZone());
    report.remarks.push_back({{"failover", absl::StrCat("at ", time, ", the volume ",
                                                        one.volume_name, " was ", InWords(one))}});
  }
}

void DescribeReadiness(const Policy& policy, bool plugin_attaches,
                       const std::vector<ExclusiveVolume>& volumes, Report& report) {
  std::map<Readiness, std::set<std::string>> groups;
  for (const ExclusiveVolume& volume : volumes)
    groups[ReadinessOf(policy, plugin_attaches, volume, report.nodes)].insert(volume.name);
  for (const auto& [readiness, names] : groups) {
    const size_t shown = std::min(names.size(), kMostNames);
    const auto end = std::next(names.begin(), static_cast<ptrdiff_t>(shown));
    std::string text = readiness.first + ": " + absl::StrJoin(names.begin(), end, ", ");
    if (shown < names.size()) absl::StrAppend(&text, " and ", names.size() - shown, " more");
    report.remarks.push_back({{"failover", text, readiness.second}});
  }
}

}  // namespace shim::core
