#include "commands/inspect/goal.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "commands/inspect/terminal.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::inspect {
namespace {

struct Hold {
  std::string node;
  std::string words;
  bool only_attached = false;
};

// The nearest cause first: a user, a mount, the engine's record, an attach.
std::vector<Hold> HoldsOn(const api::Volume& volume) {
  std::vector<Hold> holds;
  for (const api::User& user : volume.users()) {
    if (!user.node().empty()) holds.push_back({user.node(), "in use by " + user.name()});
  }
  for (const char* state : {"published", "staged"}) {
    for (const api::Step& step : volume.steps()) {
      if (step.state() == state) holds.push_back({step.node(), "still " + step.state()});
    }
  }
  for (const api::Claim& claim : volume.claims()) {
    const bool detaching = claim.phase() == "detaching";
    const bool attaching = claim.phase() == "attaching";
    holds.push_back({claim.node(),
                     detaching   ? "not yet detached"
                     : attaching ? "being attached"
                                 : "not yet unmounted",
                     detaching});
  }
  for (const api::Step& step : volume.steps()) {
    if (step.state() == "attached") holds.push_back({step.node(), "still attached", true});
  }
  return holds;
}

bool IsAttachedOutside(const api::Volume& volume, const std::set<std::string>& nodes) {
  const auto claimed = [&nodes](const api::Claim& claim) {
    return claim.phase() == "in-use" && !nodes.contains(claim.node());
  };
  const auto attached = [&nodes](const api::Step& step) {
    return !step.uncertain() && !step.hearsay() && !nodes.contains(step.node());
  };
  return std::ranges::any_of(volume.claims(), claimed) ||
         std::ranges::any_of(volume.steps(), attached);
}

// A volume that is moving already has left only some of its nodes.
std::set<std::string> NodesToLeave(const api::Volume& volume) {
  std::set<std::string> leaving;
  std::set<std::string> all(volume.nodes().begin(), volume.nodes().end());
  for (const api::Claim& claim : volume.claims()) {
    if (claim.phase() == "attaching") all.erase(claim.node());
    if (claim.phase() == "unmounting" || claim.phase() == "detaching") leaving.insert(claim.node());
  }
  return leaving.empty() ? all : leaving;
}

bool KnowsNode(const Plugin& plugin, const std::string& name) {
  const auto is_on_it = [&name](const api::Volume& volume) {
    return std::ranges::count(volume.nodes(), name) > 0;
  };
  return plugin.FindNode(name) != nullptr || std::ranges::any_of(plugin.report.volumes(), is_on_it);
}

void List(google::protobuf::RepeatedPtrField<api::Awaited>* list, const std::string& volume_id,
          const std::string& name, const std::string& reason) {
  api::Awaited& awaited = *list->Add();
  awaited.set_volume_id(volume_id);
  awaited.set_name(name);
  awaited.set_reason(admin::Utf8(reason));
}

std::string CommandOf(const Goal& goal) {
  std::string command = "csi-shim wait";
  if (!goal.node.empty()) command += " --node " + Quoted(goal.node);
  if (goal.reattached) command += " --reattached";
  for (const std::string& volume : goal.volumes) command += " " + Quoted(volume);
  return command;
}

}  // namespace

std::string GoalTracker::NodeIn(const Plugin& plugin) const {
  if (const api::Node* node = plugin.FindNode(goal_.node)) {
    return node->self() ? plugin.shim().node() : node->name();
  }
  for (const api::Shim& shim : plugin.report.shims()) {
    if (!goal_.node.empty() && shim.node_id() == goal_.node) return shim.node();
  }
  return goal_.node;
}

absl::Status GoalTracker::Begin(const std::vector<Plugin>& plugins) {
  const auto runs = [](const Plugin& plugin) { return plugin.shim().running(); };
  if (std::ranges::none_of(plugins, runs)) {
    return absl::UnavailableError("no shim runs on this host, so nothing can be seen");
  }
  for (const std::string& name : goal_.volumes) {
    ASSIGN_OR_RETURN(const Found found, FindVolume(plugins, name));
    if (found.volume->volume_id().empty()) {
      return absl::NotFoundError("the volume \"" + name + "\" has not been created yet");
    }
    Track(*found.plugin, *found.volume);
  }
  begun_ = true;
  return absl::OkStatus();
}

// A mistyped name must not let a drain go on. A node that was listed once may be removed since.
absl::Status GoalTracker::CheckNode(const std::vector<Plugin>& plugins) {
  bool all_listed = false;
  for (const Plugin& plugin : plugins) {
    all_listed |= plugin.shim().sees_cluster();
    node_known_ |= KnowsNode(plugin, goal_.node) || NodeIn(plugin) == plugin.shim().node();
  }
  if (goal_.node.empty() || node_known_ || !all_listed) return absl::OkStatus();
  return absl::NotFoundError("the cluster has no node \"" + goal_.node + "\"");
}

void GoalTracker::Track(const Plugin& plugin, const api::Volume& volume) {
  Tracked tracked = {NameOf(volume)};
  if (!goal_.node.empty()) {
    tracked.from = {NodeIn(plugin)};
  } else if (goal_.reattached) {
    tracked.from = NodesToLeave(volume);
  }
  tracked_[plugin.label()].emplace(volume.volume_id(), std::move(tracked));
}

// Why this plugin's report does not show all that the goal is about. Empty if it does.
std::string GoalTracker::OutOfView(const Plugin& plugin) const {
  const api::Shim& shim = plugin.shim();
  if (shim.sees_cluster()) return "";
  const bool own_node = NodeIn(plugin) == shim.node();
  const bool attaches = plugin.Attaches().value_or(true);
  if (own_node && !attaches) return "";
  if (!plugin.HasEngine()) {
    // It is the only caller, so its ledger has every attach. It has only its own node's mounts.
    if (attaches || goal_.node.empty()) return "";
    return "without an engine, only the node " + shim.node() + " can be seen from here";
  }
  if (!shim.node_only()) return "the engine's API cannot be asked (see csi-shim status)";
  return "this node sees only its own mounts; for the rest, run on " + plugin.HostToAsk() + ": " +
         CommandOf(goal_);
}

void GoalTracker::Check(const Plugin& plugin, api::Waited& waited) {
  const bool attaches = plugin.Attaches().value_or(true);
  const bool sees_arrival = attaches || plugin.shim().sees_cluster();
  const std::string node = NodeIn(plugin);
  std::map<std::string, Tracked>& tracked = tracked_[plugin.label()];
  std::map<std::string, const api::Volume*> volumes;
  for (const api::Volume& volume : plugin.report.volumes()) {
    volumes[volume.volume_id()] = &volume;
    for (const Hold& hold : HoldsOn(volume)) {
      if (goal_.volumes.empty() && hold.node == node) Track(plugin, volume);
    }
  }
  const std::string out_of_view = OutOfView(plugin);
  bool held = false;
  for (const auto& [id, one] : tracked) {
    const bool deleted = !volumes.contains(id);
    const api::Volume& volume = deleted ? api::Volume::default_instance() : *volumes[id];
    std::string left;
    for (const Hold& hold : HoldsOn(volume)) {
      // The engine may have forgotten which node a claim is for.
      const bool counts = hold.node.empty() ||
                          (one.from.empty() ? !goal_.reattached : one.from.contains(hold.node));
      if (left.empty() && counts && (attaches || !hold.only_attached)) {
        left = hold.words + " on " + (hold.node.empty() ? "a node that is gone" : hold.node);
        held = true;
      }
    }
    // Without an attach step, only the engine's claims show that another node has it.
    const bool must_attach = goal_.reattached && sees_arrival && !deleted;
    if (left.empty() && !out_of_view.empty()) left = "not mounted here, but " + out_of_view;
    if (left.empty() && must_attach && !IsAttachedOutside(volume, one.from)) {
      left = attaches ? "released, but not attached to another node"
                      : "released, but on no other node";
    }
    List(left.empty() ? waited.mutable_done() : waited.mutable_left(), id, one.name,
         !left.empty() ? left
         : must_attach ? (attaches ? "attached to another node" : "on another node")
                       : "released");
    if (attaches) continue;
    List(waited.mutable_skipped(), id, one.name,
         absl::StrCat(goal_.reattached && !sees_arrival ? "detach and attach" : "detach",
                      " not waited for: the plugin ", plugin.label(), " has no attach step"));
  }
  if (out_of_view.empty() || (tracked.empty() && !goal_.volumes.empty())) return;
  if (tracked.empty()) List(waited.mutable_left(), "", plugin.label(), out_of_view);
  // An API may come back, but a node's view never widens.
  const bool for_good = plugin.shim().node_only() || !plugin.HasEngine();
  if (for_good && !held) waited.set_error(admin::Utf8(out_of_view));
}

void GoalTracker::Warn(const Plugin& plugin, api::Waited& waited) const {
  if (!plugin.shim().running()) {
    waited.add_warnings("the plugin " + plugin.label() +
                        " does not run on this host, so its volumes cannot be seen");
    return;
  }
  std::vector<std::string> controllers;
  for (const api::Node& node : plugin.report.nodes()) {
    if (!plugin.RunsController(node)) continue;
    controllers.push_back(node.self() ? plugin.shim().node() : node.name());
  }
  if (controllers != std::vector{NodeIn(plugin)}) return;
  waited.add_warnings("the node " + controllers.front() + " runs the only controller of " +
                      plugin.label() + ": while it is away, no volume can be created or moved");
}

api::Waited GoalTracker::Update(const std::vector<Plugin>& plugins) {
  api::Waited waited;
  stale_ = false;
  for (const Plugin& plugin : plugins) {
    Warn(plugin, waited);
    const api::Shim& shim = plugin.shim();
    const absl::Time first =
        first_update_.emplace(plugin.label(), admin::TimeOf(shim.now())).first->second;
    if (!shim.sees_cluster() || admin::TimeOf(shim.seen()) >= first) continue;
    stale_ = true;
    List(waited.mutable_left(), "", plugin.label(), "its shim has not asked the engine again yet");
  }
  absl::Status status = CheckNode(plugins);
  if (status.ok() && !begun_) status = Begin(plugins);
  if (!status.ok()) {
    // A volume or a node that is only a moment old may be missing from a stale view.
    if (!stale_) waited.set_error(admin::Utf8(base::Why(status)));
    return waited;
  }
  const bool on_that_node = std::ranges::any_of(plugins, [this](const Plugin& plugin) {
    return !goal_.node.empty() && NodeIn(plugin) == plugin.NodeHere();
  });
  std::set<std::string> checked;
  for (const Plugin& plugin : plugins) {
    if (!plugin.shim().running()) continue;
    checked.insert(plugin.label());
    // It has never run there, so its want of a view must not hold up that node's drain.
    if (on_that_node && plugin.NodeHere().empty() && !plugin.shim().sees_cluster()) continue;
    if (!plugin.shim().engine().empty()) {
      Check(plugin, waited);
    } else if (goal_.volumes.empty() || tracked_.contains(plugin.label())) {
      List(waited.mutable_left(), "", plugin.label(), "the plugin has not answered yet");
    }
  }
  for (const auto& [label, volumes] : tracked_) {
    if (checked.contains(label) || (volumes.empty() && !goal_.volumes.empty())) continue;
    List(waited.mutable_left(), "", label, "its shim does not run on this host; wait on another");
  }
  if (!goal_.node.empty() && !node_known_ && waited.left().empty()) {
    waited.add_warnings(admin::Utf8("no engine lists the nodes, so the name " + goal_.node +
                                    " could not be checked"));
  }
  return waited;
}

}  // namespace shim::inspect
