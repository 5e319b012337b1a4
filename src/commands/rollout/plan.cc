#include "commands/rollout/plan.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "lib/base/text.h"

namespace shim::rollout {

std::string Describe(const Planned& one, bool undo) {
  if (!one.skipped.empty()) return "skip it, because " + one.skipped;
  switch (one.state) {
    case State::kBare:
      return "put the shim in front of its plugin";
    case State::kWrapped:
      return undo ? "take the shim out" : "change " + one.checked.changes;
    case State::kUnfinished:
      return "finish the swap that was cut short";
    case State::kNeeded:
      return "keep its shim, because Swarm would ask this plugin for attaches until the leader "
             "changes, and it has none";
    case State::kMissing:
      return "skip it, because it does not have the plugin";
    default:
      return "nothing to do";
  }
}

std::vector<std::string> Confinements(const std::vector<Planned>& plan,
                                      const std::vector<swarm::Volume>& volumes) {
  std::vector<std::string> lines;
  for (const swarm::Volume& volume : volumes) {
    std::vector<std::string> barred;
    for (const Planned& one : plan) {
      if (volume.ours && !core::Allows(volume.topology, one.checked.topology))
        barred.push_back(one.node.name);
    }
    if (barred.empty()) continue;
    lines.push_back(absl::StrCat("The volume ", volume.name, " lies in ",
                                 core::TopologyText(volume.topology), ", so it will be kept from ",
                                 absl::StrJoin(barred, ", "), "."));
  }
  if (!lines.empty()) {
    lines.emplace_back(
        "Their tasks are down while no other node can take them. If every node reaches the storage "
        "after all, add --setting CSI_SHIM_TOPOLOGY=ignore.");
  }
  return lines;
}

std::vector<std::string> StepsToUndo(const std::vector<Planned>& plan, const Node& leader,
                                     const std::string& plugin) {
  const std::string node = base::Quoted(leader.name);
  const std::string name = base::Quoted(plugin);
  const auto can_lead = [&](const Planned& one) {
    return one.node.manager && one.node.up && one.node.id != leader.id;
  };
  if (const auto other = std::ranges::find_if(plan, can_lead); other != plan.end()) {
    return {absl::StrCat(leader.name, " keeps its shim while it leads. On ", other->node.name,
                         ", run:"),
            "  docker node demote " + node, "  csi-shim wrap " + name + " --undo --all-nodes",
            "  docker node promote " + node};
  }
  return {leader.name + " keeps its shim until its Docker restarts. As root there, run:",
          "  docker node update --availability drain " + node,
          "  while grep -q /propagated-mount/ /proc/mounts; do sleep 1; done",
          "  csi-shim wrap " + name + " --undo",
          "  systemctl restart docker",
          "  docker node update --availability active " + node};
}

}  // namespace shim::rollout
