#include <absl/strings/str_cat.h>

#include <algorithm>
#include <future>
#include <map>

#include "commands/inspect/inventory.h"
#include "core/model/places.h"
#include "lib/base/status.h"
#include "proxy/admin/discovery.h"

namespace shim::inspect {
namespace {

using Sources = std::vector<ShimReport>;

struct Silence {
  std::shared_ptr<const reach::Folder> folder;
  absl::Status why;
};

std::string LabelOf(const ShimReport& source) {
  const api::Shim& shim = source.shim();
  const std::string& state_dir = source.folder->path();
  std::string label = shim.driver().empty() ? source.folder->plugin : shim.driver();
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

absl::StatusOr<Sources> ReportsIn(const std::shared_ptr<const reach::Folder>& folder, Scope scope) {
  ASSIGN_OR_RETURN(const auto clients, folder->Clients());
  Sources sources;
  absl::Status no_answer;
  for (const admin::Client& client : clients) {
    absl::StatusOr<api::Report> report = client.Describe("", scope == Scope::kEveryNode);
    no_answer.Update(report.status());
    if (report.ok()) sources.push_back({client, *std::move(report), folder});
  }
  if (sources.empty()) {
    ASSIGN_OR_RETURN(api::Report report, folder->ReadLedger(base::Why(no_answer)));
    sources.push_back({std::nullopt, std::move(report), folder});
  }
  for (ShimReport& source : sources) {
    source.report.mutable_shims(0)->set_state_dir(admin::Utf8(folder->path()));
    source.report.mutable_shims(0)->set_remote(folder->remote());
  }
  return sources;
}

// A shim may be reached twice: on this host and through Nomad, or through two tasks that share its
// folder. A report through Nomad has Nomad's name for its node, so that one is kept.
void Add(Sources& all, ShimReport source) {
  const auto is_it = [&source](const ShimReport& known) {
    return known.shim().running() && known.shim().node_id() == source.shim().node_id() &&
           admin::TimeOf(known.shim().started()) == admin::TimeOf(source.shim().started());
  };
  const auto known = std::ranges::find_if(all, is_it);
  if (known == all.end()) return all.push_back(std::move(source));
  if (known->shim().remote()) return;
  known->report = std::move(source.report);
  known->report.mutable_shims(0)->set_remote(false);
  known->report.mutable_shims(0)->set_state_dir(admin::Utf8(known->folder->path()));
}

// Under Nomad, the command itself has asked each node. Swarm's managers do that for it.
void NoteAnswers(const std::vector<Silence>& silences, Plugin& plugin) {
  std::set<std::string> said;
  std::set<std::string> silent;
  for (const auto& [folder, why] : silences) {
    if (folder->plugin != plugin.label()) continue;
    const bool denied = absl::IsPermissionDenied(why);
    if (!denied) silent.insert(folder->node);
    const std::string text = (denied ? "the other nodes were not asked: "
                                     : "the shim on node " + folder->node + " cannot be asked: ") +
                             base::Why(why);
    if (!said.insert(text).second) continue;
    api::Notice& notice = *plugin.report.add_notices() =
        admin::NoticeOf("relay", text,
                        denied ? "use a token with that right, or add --local"
                               : "run csi-shim doctor on " + folder->node);
    notice.set_plugin(plugin.label());
  }
  const auto is_remote = [](const ShimReport& source) { return source.shim().remote(); };
  if (plugin.shim().engine() != "nomad" ||
      (silent.empty() && std::ranges::none_of(plugin.sources, is_remote))) {
    return;
  }
  for (api::Node& node : *plugin.report.mutable_nodes()) {
    for (const ShimReport& source : plugin.sources) {
      if (source.shim().node() == node.name()) node.set_shim_version(source.shim().version());
    }
    if (!node.up()) node.set_unanswered("down");
    if (node.up() && silent.contains(node.name())) node.set_unanswered("no-answer");
    if (node.shim_version().empty() && node.unanswered().empty()) node.set_unanswered("no-plugin");
  }
}

std::vector<Plugin> PluginsOf(Sources all) {
  std::map<std::pair<std::string, std::string>, Sources> groups;
  for (ShimReport& source : all) {
    // Only an engine's name for a plugin shows that two folders belong to the same one.
    const auto is_named = [&source](const ShimReport& one) {
      return one.folder == source.folder && (one.folder->remote() || !one.shim().driver().empty());
    };
    const auto named = std::ranges::find_if(all, is_named);
    const ShimReport& first = named == all.end() ? source : *named;
    groups[{LabelOf(first), named == all.end() ? source.folder->path() : ""}].push_back(source);
  }
  std::vector<Plugin> plugins;
  plugins.reserve(groups.size());
  std::map<std::string, int> count_by_name;
  for (const auto& [key, sources] : groups) ++count_by_name[key.first];
  for (auto& [key, sources] : groups) {
    const auto& [label, place] = key;
    const bool shared = count_by_name[label] > 1 && !place.empty();
    for (ShimReport& source : sources) {
      Label(source.report, shared ? admin::Utf8(absl::StrCat(label, " in ", place)) : label);
    }
    plugins.push_back(Join(std::move(sources)));
  }
  return plugins;
}

}  // namespace

absl::StatusOr<std::vector<Plugin>> TakeInventory(const reach::Folders& folders, Scope scope) {
  // Side by side, because a survey or a node that is silent takes seconds.
  std::vector<std::future<absl::StatusOr<Sources>>> asked;
  for (const auto& folder : folders) {
    const bool slow = scope == Scope::kEveryNode || folder->remote();
    asked.push_back(
        std::async(slow ? std::launch::async : std::launch::deferred, ReportsIn, folder, scope));
  }
  Sources all;
  std::vector<Silence> silences;
  for (size_t i = 0; i < folders.size(); ++i) {
    absl::StatusOr<Sources> sources = asked[i].get();
    if (!sources.ok() && !folders[i]->remote()) return sources.status();
    if (!sources.ok()) silences.push_back({folders[i], sources.status()});
    for (ShimReport& source : std::move(sources).value_or(Sources())) Add(all, std::move(source));
  }
  std::vector<Plugin> plugins = PluginsOf(std::move(all));
  for (Plugin& plugin : plugins) NoteAnswers(silences, plugin);
  // A plugin without a shim is none of this command's business, but a silent one must not vanish.
  std::set<std::string> told;
  for (const auto& [folder, why] : silences) {
    if (std::ranges::count(plugins, folder->plugin, &Plugin::label) > 0) continue;
    const absl::Status error =
        base::Within("the plugin " + folder->plugin + " on node " + folder->node, why);
    if (plugins.empty()) return absl::UnavailableError(error.message());
    if (absl::IsNotFound(why) || !told.insert(folder->plugin).second) continue;
    api::Notice& notice = *plugins.front().report.add_notices() =
        admin::NoticeOf("relay", base::Why(error), "run csi-shim doctor on " + folder->node);
    notice.set_plugin(admin::Utf8(folder->plugin));
  }
  return plugins;
}

}  // namespace shim::inspect
