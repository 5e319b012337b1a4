#include "engines/nomad/state/view.h"

#include <algorithm>
#include <set>

#include "core/failover/prospect.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

namespace shim::nomad {
namespace {

constexpr char kClaimTopic[] = "claim";

using Place = std::pair<std::string, std::string>;  // A node: Nomad's ID and the CSI ID.

// A collected allocation has no node, so its claim may be on any that no other claim explains.
std::vector<Place> PlacesOf(const Allocation& claim, const Volume& volume,
                            const std::vector<Attachment>& attachments) {
  std::vector<Place> places;
  for (const Attachment& attachment : attachments) {
    const bool explained = std::ranges::any_of(volume.claims, [&](const Allocation& other) {
      return !other.node_id.empty() && other.node_id == attachment.node_id;
    });
    if (claim.node_id.empty() ? !explained : claim.node_id == attachment.node_id) {
      places.emplace_back(attachment.node_id, attachment.node);
    }
  }
  if (places.empty() && !claim.node_id.empty()) places.emplace_back(claim.node_id, "");
  return places;
}

// A claim on a gone node, which may be any if `node_id` is empty. Nomad's detach needs the node's
// CSI ID, and it is skipped only for a node that is not listed.
bool NomadCanRelease(const Nodes& nodes, const std::string& node_id) {
  if (const auto listed = nodes.find(node_id); listed != nodes.end())
    return !listed->second.csi_id_lost;
  const auto may_be_it = [&](const auto& one) {
    return node_id.empty() && one.second.status == Node::Status::kDown && one.second.csi_id_lost;
  };
  return ReleasesGoneClaims(nodes) && std::ranges::none_of(nodes, may_be_it);
}

// The claims of one registration, sorted by what can be done about them.
struct Tally {
  void Add(const Allocation& claim, const Place& place, const Membership& members) {
    const auto& [node_id, csi_id] = place;
    const Presence presence = members.Of(node_id, csi_id);
    const bool listed = members.nodes.contains(node_id);
    const bool lost = claim.told_to_stop && presence == Presence::kGone;
    if (!claim.ended && !lost) {
      user = Mention(claim);
    } else if (members.IsCatchingUp(node_id)) {
      kept = {kClaimTopic, "it is claimed on node " + members.NameOf(node_id, csi_id) +
                               ", which has only just come back"};
    } else if (presence == Presence::kGone) {
      if (!plugin_attaches || NomadCanRelease(members.nodes, node_id)) {
        leaked = true;
      } else {
        gone.insert(csi_id);
      }
    } else if (listed && presence == Presence::kUp) {
      const Node& node = members.nodes.at(node_id);
      if (plugin_attaches && node.csi_id_lost) {
        kept = {kNoPluginTopic,
                "it is claimed on node " + node.name +
                    ", and Nomad releases nothing there until that node's plugin has reported",
                "if that lasts, run the plugin's node job there"};
      } else {
        leaked = true;
      }
    } else {
      const std::string name = members.NameOf(node_id, csi_id);
      kept = {kClaimTopic,
              "it is claimed on node " + name + ", which " +
                  (listed ? "is not ready and may still be writing"
                          : "Nomad no longer lists, but whose CSI ID may still be a listed node's"),
              DeclareGone(members, volume_id, node_id, csi_id)};
    }
  }

  std::string volume_id;
  bool plugin_attaches = false;
  std::string user;
  bool leaked = false;
  std::set<std::string> gone;  // Where Nomad cannot release. "" is a CSI ID that is not known.
  std::optional<core::Notice> kept;
};

}  // namespace

const Attachment* VolumeState::AttachmentTo(const std::string& node) const {
  const auto found = std::ranges::find(attachments, node, &Attachment::node);
  return found == attachments.end() ? nullptr : &*found;
}

const Mount* VolumeState::MountOn(const std::string& node) const {
  const auto found = std::ranges::find(mounts, node, &Mount::node);
  return found == mounts.end() ? nullptr : &*found;
}

const VolumeState& ClusterView::Of(const std::string& volume_id) const {
  static const VolumeState kNothing;
  const auto found = volumes.find(volume_id);
  return found == volumes.end() ? kNothing : found->second;
}

const Volume* ClusterView::Find(const VolumeName& name) const {
  for (const auto& [id, state] : volumes) {
    const auto found = std::ranges::find(state.registrations, name, &Volume::name);
    if (found != state.registrations.end()) return &*found;
  }
  return nullptr;
}

Presence Membership::Of(const std::string& node_id, const std::string& csi_id) const {
  const Node* same = nodes.contains(node_id) ? &nodes.at(node_id) : nullptr;
  bool away = false;
  for (const Node* node : {same, WithCsiId(csi_id)}) {
    if (node == nullptr) continue;
    if (node->status == Node::Status::kReady) {
      // The operator may know that the machine behind the CSI ID has started afresh.
      const bool reborn = !node_id.empty() && same == nullptr && declared_gone == node_id;
      return reborn ? Presence::kGone : Presence::kUp;
    }
    away = true;
  }
  if (IsDeclaredGone(node_id, csi_id)) return Presence::kGone;
  // A node reports no CSI ID while its plugin restarts, and may then be the one that is meant.
  const bool unknown =
      node_id.empty() && WithCsiId(csi_id) == nullptr &&
      std::ranges::any_of(nodes, [](const auto& node) { return node.second.csi_id.empty(); });
  return away || unknown ? Presence::kAway : Presence::kGone;
}

Presence Membership::Of(const Mount& mount) const {
  const Presence presence = Of(mount.node_id, "");
  return presence == Presence::kAway && declared_gone == mount.node ? Presence::kGone : presence;
}

std::string Membership::NameOf(const Mount& mount) const {
  return nodes.contains(mount.node_id) ? NameOf(mount.node_id, "") : mount.node;
}

bool Membership::IsCatchingUp(const std::string& node_id) const {
  const auto node = nodes.find(node_id);
  return node != nodes.end() && node->second.status == Node::Status::kReady &&
         now - node->second.since < kTimeToCatchUp;
}

bool Membership::IsDeclaredGone(const std::string& node_id, const std::string& csi_id) const {
  const Node* listed = node_id.empty() ? WithCsiId(csi_id) : nullptr;
  return !declared_gone.empty() &&
         (declared_gone == (listed ? listed->id : node_id) || declared_gone == csi_id ||
          declared_gone == NameOf(node_id, csi_id));
}

const Node* Membership::WithCsiId(const std::string& csi_id) const {
  const Node* found = nullptr;
  for (const auto& [id, node] : nodes) {
    if (csi_id.empty() || node.csi_id != csi_id) continue;
    if (found == nullptr || node.status == Node::Status::kReady) found = &node;
  }
  return found;
}

std::string Membership::NameOf(const std::string& node_id, const std::string& csi_id) const {
  if (const auto listed = nodes.find(node_id); listed != nodes.end()) return listed->second.name;
  const Node* node = WithCsiId(csi_id);
  if (node != nullptr) return node_id.empty() ? node->name : node_id;
  return csi_id.empty() ? node_id : csi_id;
}

bool IsClaimed(const VolumeState& state, const Attachment& attachment, const Nodes& nodes,
               bool count_collected) {
  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) {
      if (claim.node_id.empty() ? count_collected : claim.node_id == attachment.node_id)
        return true;
      const auto node = nodes.find(claim.node_id);
      if (node != nodes.end() && node->second.csi_id == attachment.node) return true;
    }
  }
  return false;
}

std::optional<std::string> AbsentUser(const VolumeState& state, const Membership& members,
                                      const std::string& node) {
  const Mount* mount = state.MountOn(node);
  if (mount == nullptr || mount->revoked || members.Of(*mount) == Presence::kUp)
    return std::nullopt;
  return members.NameOf(*mount);
}

std::string FencedNode(const VolumeState& state, const Nodes& nodes) {
  for (const core::Failover& failover : state.failovers) {
    const auto node = nodes.find(failover.node_id);
    if (failover.fenced() && !failover.over() && node != nodes.end() &&
        node->second.status == Node::Status::kDown &&
        std::cmp_equal(node->second.modified, failover.outage)) {
      return failover.node_id;
    }
  }
  return "";
}

std::string Mention(const Allocation& allocation) {
  const std::string id = allocation.id.substr(0, 8);
  return "allocation " + (allocation.name.empty() ? id : allocation.name + " (" + id + ")");
}

std::string Purge(const std::string& node_id) {
  return "nomad operator api -X POST /v1/node/" + base::Escape(node_id) + "/purge </dev/null";
}

std::string DeclareGone(const Membership& members, const std::string& volume_id,
                        const std::string& node_id, const std::string& csi_id) {
  const std::string name = members.NameOf(node_id, csi_id);
  const auto node = members.nodes.find(node_id);
  if (node != members.nodes.end() && node->second.status == Node::Status::kDown)
    return core::DeclareGone(name);
  // Under lost_after, Nomad keeps the claims of a node that it calls "disconnected".
  const std::string command =
      node != members.nodes.end()
          ? Purge(node_id)
          : "csi-shim release " + base::Quoted(volume_id) + " --node-gone " + base::Quoted(name);
  return "bring that node back; or, once it is switched off: " + command;
}

Verdict Judge(const Volume& volume, const std::vector<Attachment>& attachments,
              const Membership& members, bool plugin_attaches, bool woken_in_vain) {
  Tally tally = {volume.csi_id, plugin_attaches};
  for (const Allocation& claim : volume.claims) {
    const std::vector<Place> places = PlacesOf(claim, volume, attachments);
    for (const Place& place : places) tally.Add(claim, place, members);
    if (!places.empty()) continue;
    const bool nomad_can = !plugin_attaches || NomadCanRelease(members.nodes, "");
    if (!nomad_can && (woken_in_vain || !members.declared_gone.empty())) {
      tally.gone.insert("");
    } else {
      tally.leaked = true;
    }
  }
  if (tally.kept) return {Verdict::Kind::kKept, *tally.kept};
  if (tally.leaked) {
    return {
        Verdict::Kind::kLeaked,
        {kClaimTopic, "a claim has outlived its allocation; the shim wakes Nomad to release it"}};
  }
  if (tally.gone.empty()) return {};
  if (!tally.user.empty()) {
    return {Verdict::Kind::kKept,
            {kClaimTopic, "a node that is gone still has a claim, which cannot be ended while " +
                              tally.user + " uses the volume"}};
  }
  tally.gone.erase("");
  return {Verdict::Kind::kPinned,
          {kClaimTopic,
           "it is claimed on a node that is gone; the shim detaches it and replaces "
           "its registration"},
          {tally.gone.begin(), tally.gone.end()}};
}

std::string VersionOf(const Nodes& nodes) {
  std::string newest;
  for (const auto& [id, node] : nodes) {
    if (base::ParseVersion(node.version) > base::ParseVersion(newest)) newest = node.version;
  }
  return newest;
}

bool ReleasesGoneClaims(const Nodes& nodes) {
  return base::ParseVersion(VersionOf(nodes)) >= base::Version{1, 10, 0};
}

bool CallsOneAtATime(const Nodes& nodes) {
  return base::ParseVersion(VersionOf(nodes)) >= base::Version{1, 6, 1};
}

bool ReleasesWithCare(const Nodes& nodes) {
  return base::ParseVersion(VersionOf(nodes)) >= base::Version{1, 11, 0};
}

}  // namespace shim::nomad
