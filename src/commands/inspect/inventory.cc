#include "commands/inspect/inventory.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>

#include "commands/inspect/terminal.h"
#include "proxy/config/values.h"

namespace shim::inspect {
namespace {

// As short as an engine prints one.
constexpr size_t kShortestNodeId = 8;

absl::Status NoSuchVolume(const std::vector<Plugin>& plugins, const std::string& name) {
  std::vector<std::string> names;
  std::string hint;
  for (const Plugin& plugin : plugins) {
    for (const api::Volume* volume : plugin.AllVolumes()) names.push_back(NameOf(*volume));
    if (plugin.shim().node_only()) {
      hint = "; this node knows only what it has mounted, so ask on " + plugin.HostToAsk();
    }
  }
  if (!names.empty()) hint = " (the nearest is \"" + config::Nearest(name, names) + "\")" + hint;
  return absl::NotFoundError("no shim knows a volume \"" + name + "\"" + hint);
}

}  // namespace

std::optional<bool> Plugin::Attaches() const {
  for (const api::Shim& one : report.shims()) {
    if (one.has_attaches()) return one.attaches();
  }
  return std::nullopt;
}

std::string Plugin::WordFor(const std::string& state) const {
  return state.ends_with("attached") && !Attaches().value_or(true) ? "claimed" : state;
}

const api::Node* Plugin::FindNode(const std::string& name) const {
  for (const api::Node& node : report.nodes()) {
    if (node.name() == name) return &node;
  }
  for (const api::Node& node : report.nodes()) {
    if (!name.empty() && (node.csi_id() == name || node.engine_id() == name)) return &node;
    if (name.size() >= kShortestNodeId && node.engine_id().starts_with(name)) return &node;
  }
  return nullptr;
}

std::string Plugin::NodeHere() const {
  const auto here = std::ranges::find(report.shims(), false, &api::Shim::remote);
  return here == report.shims().end() ? "" : here->node();
}

std::string Plugin::DownNodeOf(const api::Volume& volume) const {
  for (const std::string& name : volume.nodes()) {
    if (const api::Node* node = FindNode(name); node != nullptr && !node->up()) return name;
  }
  return "";
}

bool Plugin::RunsController(const api::Node& node) const {
  return node.controller() && node.up() &&
         !(shim().controllers_need_plugin() && node.csi_id().empty());
}

std::vector<const api::Volume*> Plugin::AllVolumes() const {
  std::vector<const api::Volume*> all;
  for (const api::Volume& volume : report.volumes()) all.push_back(&volume);
  for (const api::Volume& volume : report.uncreated()) all.push_back(&volume);
  return all;
}

std::string Plugin::HostToAsk() const {
  return shim().ask_hosts().empty() ? "a host with the plugin's controller" : shim().ask_hosts(0);
}

bool IsCalled(const api::Volume& volume, const std::string& name) {
  const auto is_it = [&name](const std::string& id) {
    return id == name || id.starts_with(name + "@");
  };
  return !name.empty() &&
         (volume.volume_id() == name || volume.name() == name || is_it(volume.engine_id()) ||
          std::ranges::any_of(volume.other_ids(), is_it));
}

const std::string& NameOf(const api::Volume& volume) {
  return volume.name().empty() ? volume.volume_id() : volume.name();
}

std::string AllNamesOf(const api::Volume& volume) {
  const auto shown = [](std::string* text, const std::string& id) {
    absl::StrAppend(text, absl::StripSuffix(id, "@default"));
  };
  if (!absl::StrContains(volume.engine_id(), '@')) return volume.name();
  std::vector<std::string> ids = {volume.engine_id()};
  ids.insert(ids.end(), volume.other_ids().begin(), volume.other_ids().end());
  return absl::StrJoin(ids, ",", shown);
}

absl::StatusOr<Found> FindVolume(const std::vector<Plugin>& plugins, const std::string& name) {
  // A running shim counts before a ledger that was left behind, and then an ID before a name.
  std::map<std::pair<bool, bool>, std::vector<Found>> by_rank;
  for (const Plugin& plugin : plugins) {
    for (const api::Volume* volume : plugin.AllVolumes()) {
      if (!IsCalled(*volume, name)) continue;
      by_rank[{plugin.shim().running(), volume->volume_id() == name}].push_back({&plugin, volume});
    }
  }
  if (by_rank.empty()) return NoSuchVolume(plugins, name);
  const std::vector<Found>& best = by_rank.rbegin()->second;
  if (best.size() == 1) return best.front();
  const auto tell = [](std::string* text, const Found& one) {
    *text += one.volume->volume_id() + " of " + one.plugin->label();
  };
  return absl::InvalidArgumentError("several volumes are called \"" + name + "\" (" +
                                    absl::StrJoin(best, ", ", tell) +
                                    "): give the ID, or choose with --plugin");
}

std::string CommandFor(const std::string& verb, const std::string& operand) {
  return "csi-shim " + verb + (operand.starts_with('-') ? " -- " : " ") + Quoted(operand);
}

}  // namespace shim::inspect
