#include "commands/inspect/inventory.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <map>

#include "commands/inspect/terminal.h"
#include "core/model/places.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/system.h"
#include "proxy/admin/conversion.h"
#include "proxy/admin/crash_log.h"
#include "proxy/admin/discovery.h"
#include "proxy/config/values.h"

namespace shim::inspect {
namespace {

// As short as an engine prints one.
constexpr size_t kShortestNodeId = 8;

absl::StatusOr<api::Report> FromLedger(const std::string& state_dir,
                                       const absl::Status& no_answer) {
  absl::StatusOr<core::Report> report = admin::ReadLedger(state_dir);
  if (absl::IsPermissionDenied(report.status())) return report.status();
  if (!report.ok()) {
    const core::Notice unread = {"ledger", base::Why(report.status())};
    report = core::Report{.now = absl::Now(), .notices = {unread}};
  }
  core::Notice notice = {
      "shim", "no shim runs on " + state_dir + ", so only its ledger was read",
      "unless this node is drained: enable the plugin, or start its job or unit"};
  if (!no_answer.ok()) {
    notice.text = base::Why(no_answer) + "; only its ledger was read";
    notice.remedy = "read the plugin's log";
  } else if (const std::optional<core::Notice> parting = admin::ReadPartingNotice(state_dir)) {
    notice.text += "; " + parting->text;
    notice.remedy = parting->remedy;
  } else if (access(state_dir.c_str(), W_OK) != 0) {
    notice.text = "no shim answers on " + state_dir + ", which cannot be written";
    notice.remedy = "mend its disk; a shim that runs there then catches up by itself";
  }
  report->notices.push_back(notice);
  const admin::CrashLog crashes = admin::ReadCrashLog(admin::CrashLogIn(state_dir));
  std::ranges::move(admin::CrashNotices(crashes, absl::Now()), std::back_inserter(report->notices));
  return admin::Encode(*report, os::HostName(), "");
}

std::string LabelOf(const api::Shim& shim, const std::string& state_dir) {
  std::string label = shim.driver();
  if (label.empty() && state_dir.ends_with(core::kStateFolder) &&
      !state_dir.starts_with("/proc/")) {
    label = admin::PluginOf(state_dir);
  }
  if (label.empty()) label = shim.plugin_name();
  return admin::Utf8(label.empty() ? admin::PluginOf(state_dir) : label);
}

void Label(api::Report& report, const std::string& label) {
  const auto mark = [&label](auto* all) {
    for (auto& one : *all) one.set_plugin(label);
  };
  mark(report.mutable_shims());
  mark(report.mutable_volumes());
  mark(report.mutable_calls());
  mark(report.mutable_orphans());
  mark(report.mutable_notices());
  mark(report.mutable_nodes());
  mark(report.mutable_waits());
  mark(report.mutable_failures());
  mark(report.mutable_uncreated());
}

absl::StatusOr<std::vector<ShimReport>> ReportsIn(const std::string& state_dir, Scope scope) {
  ASSIGN_OR_RETURN(const auto clients, admin::Client::AllIn(state_dir));
  std::vector<ShimReport> sources;
  absl::Status no_answer;
  for (const admin::Client& client : clients) {
    absl::StatusOr<api::Report> report = client.Describe("", scope == Scope::kEveryNode);
    no_answer.Update(report.status());
    if (report.ok()) sources.push_back({client, *std::move(report)});
  }
  if (sources.empty()) {
    ASSIGN_OR_RETURN(api::Report report, FromLedger(state_dir, no_answer));
    sources.push_back({std::nullopt, std::move(report)});
  }
  for (ShimReport& source : sources) {
    source.report.mutable_shims(0)->set_state_dir(admin::Utf8(state_dir));
  }
  return sources;
}

template <typename List, typename Same>
void AddNew(List& list, const List& more, Same same) {
  for (const auto& candidate : more) {
    const auto is_it = [&](const auto& known) { return same(known, candidate); };
    if (std::none_of(list.begin(), list.end(), is_it)) *list.Add() = candidate;
  }
}

bool SameText(const api::Notice& a, const api::Notice& b) { return a.text() == b.text(); }

void JoinUsage(api::Volume& volume, const api::Volume& other) {
  if (other.has_measured()) *volume.mutable_measured() = other.measured();
  if (other.has_usage_unknown()) volume.set_usage_unknown(other.usage_unknown());
  if (other.has_total_bytes()) {
    volume.clear_usage_unknown();
    volume.set_used_bytes(other.used_bytes());
    volume.set_total_bytes(other.total_bytes());
  }
  if (other.has_total_inodes()) {
    volume.set_used_inodes(other.used_inodes());
    volume.set_total_inodes(other.total_inodes());
  }
}

// What the engine says is taken from the best view alone. What the ledgers say adds up.
void JoinVolume(api::Volume& volume, const api::Volume& other, const api::Shim& best) {
  AddNew(*volume.mutable_steps(), other.steps(), [](const api::Step& a, const api::Step& b) {
    return a.state() == b.state() && a.node() == b.node() && a.path() == b.path();
  });
  AddNew(*volume.mutable_outlook(), other.outlook(), SameText);
  volume.mutable_sick_mounts()->MergeFrom(other.sick_mounts());
  if (other.has_total_bytes() || !volume.has_total_bytes()) JoinUsage(volume, other);
  if (volume.name().empty()) volume.set_name(other.name());
  if (!best.sees_cluster() && volume.users().empty()) *volume.mutable_users() = other.users();
  if (other.stuck()) volume.set_stuck(true);
  if (admin::TimeOf(other.since()) > admin::TimeOf(volume.since())) {
    *volume.mutable_since() = other.since();
  }
  if (admin::TimeOf(other.last_error_time()) > admin::TimeOf(volume.last_error_time())) {
    volume.set_last_error(other.last_error());
    *volume.mutable_last_error_time() = other.last_error_time();
  }
  admin::Summarize(volume, best.node());
}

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
  return absl::NotFoundError("no shim on this host knows a volume \"" + name + "\"" + hint);
}

}  // namespace

std::optional<bool> Plugin::Attaches() const {
  for (const api::Shim& one : report.shims()) {
    if (one.has_attaches()) return one.attaches();
  }
  return std::nullopt;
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

absl::StatusOr<std::vector<std::string>> StateDirs(const std::optional<std::string>& named) {
  if (!named) {
    std::vector<std::string> found = admin::Discover("", os::Environment()["HOME"]);
    if (!found.empty()) return found;
    return absl::NotFoundError(std::string("no shim was found on this host: ") +
                               (geteuid() == 0 ? "" : "run this with sudo, or ") +
                               "name its folder with --state-dir");
  }
  if (access(named->c_str(), X_OK) != 0) return os::Error("cannot use the state folder " + *named);
  if (admin::IsStateDir(*named)) return std::vector{*named};
  if (admin::IsStateDir(*named + core::kStateFolder))
    return std::vector{*named + core::kStateFolder};
  return absl::NotFoundError("no shim has run in the state folder " + *named);
}

absl::StatusOr<std::vector<Plugin>> TakeInventory(const std::vector<std::string>& state_dirs,
                                                  Scope scope) {
  // Side by side, because each survey takes seconds.
  std::map<std::string, std::future<absl::StatusOr<std::vector<ShimReport>>>> asked;
  const auto when = scope == Scope::kEveryNode ? std::launch::async : std::launch::deferred;
  for (const std::string& state_dir : state_dirs)
    asked[state_dir] = std::async(when, ReportsIn, state_dir, scope);
  std::map<std::pair<std::string, std::string>, std::vector<ShimReport>> groups;
  for (auto& [state_dir, answer] : asked) {
    ASSIGN_OR_RETURN(std::vector<ShimReport> sources, answer.get());
    // Only an engine's name for a plugin shows that two folders belong to the same one.
    const api::Shim& first = sources.front().shim();
    auto& group = groups[{LabelOf(first, state_dir), first.driver().empty() ? state_dir : ""}];
    std::move(sources.begin(), sources.end(), std::back_inserter(group));
  }
  std::vector<Plugin> plugins;
  plugins.reserve(groups.size());
  std::map<std::string, int> count_by_name;
  for (const auto& [key, sources] : groups) ++count_by_name[key.first];
  for (auto& [key, sources] : groups) {
    const auto& [label, place] = key;
    const bool shared = count_by_name[label] > 1 && sources.front().shim().driver().empty();
    for (ShimReport& source : sources) {
      Label(source.report, shared ? admin::Utf8(absl::StrCat(label, " in ", place)) : label);
    }
    plugins.push_back(Join(std::move(sources)));
  }
  return plugins;
}

Plugin Join(std::vector<ShimReport> sources) {
  std::ranges::stable_sort(sources, std::greater(), [](const ShimReport& source) {
    const api::Shim& shim = source.shim();
    return std::tuple(shim.sees_cluster(), !shim.node_only(), admin::TimeOf(shim.seen()));
  });
  api::Report joined = sources.front().report;
  std::map<std::string, api::Volume*> volumes;
  for (api::Volume& volume : *joined.mutable_volumes()) volumes[volume.volume_id()] = &volume;
  for (auto other = sources.begin() + 1; other != sources.end(); ++other) {
    for (const api::Volume& volume : other->report.volumes()) {
      if (const auto known = volumes.find(volume.volume_id()); known != volumes.end()) {
        JoinVolume(*known->second, volume, joined.shims(0));
      } else {
        volumes[volume.volume_id()] = &(*joined.add_volumes() = volume);
      }
    }
    joined.mutable_shims()->MergeFrom(other->report.shims());
    joined.mutable_calls()->MergeFrom(other->report.calls());
    joined.mutable_orphans()->MergeFrom(other->report.orphans());
    joined.mutable_failures()->MergeFrom(other->report.failures());
    AddNew(*joined.mutable_notices(), other->report.notices(), SameText);
  }
  return {std::move(sources), std::move(joined)};
}

bool IsCalled(const api::Volume& volume, const std::string& name) {
  return !name.empty() &&
         (volume.volume_id() == name || volume.name() == name || volume.engine_id() == name ||
          volume.engine_id().starts_with(name + "@"));
}

const std::string& NameOf(const api::Volume& volume) {
  return volume.name().empty() ? volume.volume_id() : volume.name();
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
    *text += one.volume->volume_id() + " in " + one.plugin->shim().state_dir();
  };
  return absl::InvalidArgumentError("several volumes are called \"" + name + "\" (" +
                                    absl::StrJoin(best, ", ", tell) +
                                    "): give the ID, or choose with --state-dir");
}

std::string CommandFor(const std::string& verb, const std::string& operand) {
  return "csi-shim " + verb + (operand.starts_with('-') ? " -- " : " ") + Quoted(operand);
}

}  // namespace shim::inspect
