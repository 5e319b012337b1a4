#include "core/failover/prospect.h"

#include "lib/base/text.h"

namespace shim::core {
namespace {

// So many are more likely cut off than dead, and the rest could not take their work.
bool IsWidespread(const Outage& outage) { return 2 * outage.nodes_away >= outage.nodes; }

// Why that proof is not to be had or trusted for this node, or an empty text.
std::string ObjectionTo(Proof proof, const Outage& outage) {
  if (outage.rejoined) return "a node with its CSI ID is up";
  if (proof != Proof::kDetach && outage.has_namesake) return "a node with its name is up";
  if (proof == Proof::kFenceService && outage.needed)
    return "the cluster cannot be managed without that node, so it is not fenced";
  return "";
}

// Why the shim does not begin a failover on its own proof, or an empty text.
std::string Obstacle(const Policy& policy, const Outage& outage) {
  if (!outage.own_proof) return "nothing can prove that it writes no more";
  if (!policy.failover_after) return "failover-after is \"never\"";
  if (!outage.down_for) return "the engine has not given it up";
  if (std::string text = ObjectionTo(*outage.own_proof, outage); !text.empty()) return text;
  if (IsWidespread(outage)) return "half of the nodes or more are down, so nothing fails over";
  if (!outage.awaited) return "no task that could run elsewhere waits for the volume";
  if (!outage.reachable) return "no other node that is ready can reach the volume";
  return "";
}

Prospect Fresh(const Policy& policy, const Outage& outage) {
  const std::string has_it = "node " + outage.node_name + " has it and is down";
  const std::string obstacle = Obstacle(policy, outage);
  Prospect prospect = {.notice = {"node-down", has_it + ", but may still be writing: " + obstacle,
                                  DeclareGone(outage.node_name)}};
  const auto offer = [&](Proof proof, absl::Duration after) {
    if (after - *outage.down_for >= prospect.due_in) return;
    prospect = {proof,
                after - *outage.down_for,
                {"node-down", has_it + "; it fails over after " + absl::FormatDuration(after),
                 "none needed"}};
  };
  if (obstacle.empty()) offer(*outage.own_proof, *policy.failover_after);
  if (outage.trusts_time_after && outage.down_for && outage.reachable &&
      ObjectionTo(Proof::kTime, outage).empty()) {
    offer(Proof::kTime, *outage.trusts_time_after);
  }
  return prospect;
}

// Whether an attempt needs no new decision. What was decided holds for the outage that it was
// about. But no proof is sought that the settings no longer allow, or while many nodes are down.
bool MayGoOn(const Policy& policy, const Outage& outage, const Failover& open, int64_t outage_id) {
  if (!outage.down_for || open.outage != outage_id) return false;
  if (open.proof == Proof::kOperator) return true;
  if (open.node_off || open.fenced()) return !outage.rejoined;
  if (!ObjectionTo(open.proof, outage).empty()) return false;
  if (open.proof == Proof::kTime) return outage.trusts_time_after.has_value();
  return outage.own_proof == open.proof && policy.failover_after && !IsWidespread(outage);
}

}  // namespace

std::optional<Proof> OwnProof(const Policy& policy, bool plugin_attaches, bool single_node) {
  if (policy.has_fence_service) return Proof::kFenceService;
  // A disk that several nodes can have is not known to shut one of them out.
  if (policy.detach_fences && plugin_attaches && single_node) return Proof::kDetach;
  return std::nullopt;
}

Prospect ProspectOf(const Policy& policy, const Outage& outage, const Failover* open,
                    int64_t outage_id) {
  if (open == nullptr || !MayGoOn(policy, outage, *open, outage_id)) return Fresh(policy, outage);
  Notice notice = {"node-down", "it is failing over from node " + outage.node_name, "none needed"};
  if (!open->error.empty()) {
    notice.text = "its failover from node " + outage.node_name + " fails: " + open->error;
    notice.remedy = "mend what the error names; the shim keeps trying";
    if (open->proof == Proof::kFenceService && !open->node_off)
      notice.remedy += "; or " + DeclareGone(outage.node_name);
  }
  return {open->proof, absl::ZeroDuration(), notice};
}

std::string DeclareGone(const std::string& node_name) {
  return "bring that node back; or, once it is switched off: csi-shim release --node-gone " +
         base::Quoted(node_name);
}

}  // namespace shim::core
