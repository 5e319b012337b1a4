#include "cli/doctor.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/dockerd.h"
#include "cli/versions.h"

namespace shim::cli {
namespace {

using admin::Add;

void ExamineShim(const ShimReport& source, api::Findings& findings) {
  const api::Shim& shim = source.shim();
  if (!shim.plugin_name().empty()) {
    std::vector<std::string> abilities;
    if (shim.controller()) {
      abilities.emplace_back(shim.attaches() ? "a controller that attaches"
                                             : "a controller with no attach step");
    }
    if (!shim.node_id().empty()) {
      abilities.push_back("the node " + shim.node_id() +
                          (shim.stages() ? ", which stages" : ", with no stage step"));
    }
    const std::string plugin = shim.plugin_name() + " " + shim.plugin_version();
    if (abilities.empty()) {
      Add(findings, admin::Level::kProblem, "plugin",
          plugin + " answers as neither controller nor node",
          "check the plugin's mode and its node ID setting");
    } else {
      Add(findings, admin::Level::kOk, "plugin",
          plugin + " is " + absl::StrJoin(abilities, " and "));
    }
  }
  const absl::StatusOr<api::Findings> own = source.client->Examine();
  if (own.ok()) return findings.MergeFrom(*own);
  Add(findings, admin::Level::kProblem, "shim", base::Why(own.status()), "read the plugin's log");
}

void ExamineCalled(const Plugin& plugin, const api::Shim& shim, api::Findings& findings) {
  if (shim.engine_has_called()) {
    return Add(findings, admin::Level::kOk, "calls", "the engine has called the shim");
  }
  const std::string text = "the engine has not called the shim since it started, " +
                           Age(admin::TimeOf(shim.now()) - admin::TimeOf(shim.started())) + " ago";
  const auto has_dealt = [](const api::Volume& volume) { return !volume.steps().empty(); };
  const auto& volumes = plugin.report.volumes();
  // Swarm greets a plugin only once, and so says nothing to a proxy that was started again.
  Add(findings,
      std::any_of(volumes.begin(), volumes.end(), has_dealt) ? admin::Level::kNote
                                                             : admin::Level::kWarning,
      "calls", text,
      shim.engine() == "swarm"
          ? "if the plugin was removed and created again under the same name, restart dockerd"
      : shim.engine() == "nomad"
          ? "let the shim listen on csi.sock in the mount_dir of the task's csi_plugin block"
          : "point the engine at the shim's --listen socket, and not at the plugin's own");
}

void ExamineNodes(const Plugin& plugin, api::Findings& findings) {
  const bool swarm = plugin.shim().engine() == "swarm";
  std::vector<std::string> managers;
  std::vector<std::string> others;
  int controllers = 0;
  for (const api::Node& node : plugin.report.nodes()) {
    if (plugin.RunsController(node)) ++controllers;
    if (!node.up() || !node.csi_id().empty()) continue;
    (swarm && node.controller() ? managers : others).push_back(node.name());
  }
  const std::string install =
      swarm ? "install and enable " + plugin.label() + " there, under the same name"
            : "run the plugin's node job there, or keep jobs with volumes away by a constraint";
  if (!managers.empty()) {
    Add(findings, admin::Level::kProblem, "nodes",
        "managers without the plugin: " + absl::StrJoin(managers, ", ") +
            "; while one of them leads, no volume can be created, attached or detached",
        install);
  }
  if (!others.empty()) {
    Add(findings, admin::Level::kWarning, "nodes",
        "nodes without the plugin, where no volume can be used: " + absl::StrJoin(others, ", "),
        install);
  }
  if (managers.empty() && others.empty()) {
    Add(findings, admin::Level::kOk, "nodes", "every node that is up has the plugin");
  }
  if (!swarm && controllers == 0 && plugin.Attaches().value_or(false)) {
    Add(findings, admin::Level::kProblem, "nodes",
        "no healthy controller runs, so nothing can be attached",
        "run the plugin's controller job");
  }
}

void ExamineEngine(const Plugin& plugin, api::Findings& findings) {
  const api::Shim& shim = plugin.shim();
  const auto& notices = plugin.report.notices();
  const auto about_api = [](const api::Notice& notice) { return notice.topic() == "engine-api"; };
  if (shim.engine() == "none") {
    Add(findings, admin::Level::kNote, "engine", "no engine's rules apply: calls are only ordered",
        "under Swarm or Nomad, set --engine");
  } else if (shim.node_only()) {
    Add(findings, admin::Level::kNote, "nodes",
        "this node cannot see the others, or what the engine holds",
        "also run csi-shim doctor on " + plugin.HostToAsk());
  } else if (shim.sees_cluster()) {
    if (std::none_of(notices.begin(), notices.end(), about_api)) {
      Add(findings, admin::Level::kOk, "engine-api",
          "the shim reads the cluster, and nothing was denied");
    }
    ExamineNodes(plugin, findings);
  }
}

void ExamineVolumes(const api::Report& report, api::Findings& findings) {
  for (const api::Volume& volume : report.volumes()) {
    if (!volume.stuck()) continue;
    Add(findings, admin::Level::kWarning, "volumes", "the volume " + NameOf(volume) + " is stuck",
        CommandFor("explain", NameOf(volume)));
  }
  for (const api::Orphan& orphan : report.orphans()) {
    Add(findings, admin::Level::kWarning, "volumes",
        "the outcome of a create of " + orphan.name() + " was lost, so it may have left a volume",
        "look for that name in the storage system");
  }
}

api::Findings ExaminePlugin(const Plugin& plugin, bool version_judged, bool others_run) {
  api::Findings findings;
  const api::Shim& shim = plugin.shim();
  const bool version_hidden = shim.node_only() && shim.engine_version().empty();
  if (!version_judged && !version_hidden &&
      (shim.engine() == "swarm" || shim.engine() == "nomad")) {
    ExamineVersion(shim.engine(), shim.engine_version(), findings);
  }
  for (const ShimReport& source : plugin.sources) {
    if (!source.client) continue;
    ExamineShim(source, findings);
    ExamineCalled(plugin, source.shim(), findings);
  }
  ExamineEngine(plugin, findings);
  for (const api::Notice& notice : plugin.report.notices()) {
    // The folder of a plugin that has left this host is no reason to fail the others.
    const bool grave =
        shim.running() ? notice.topic() == "ledger" || notice.topic() == "plugin" : !others_run;
    Add(findings, grave ? admin::Level::kProblem : admin::Level::kWarning, notice.topic(),
        notice.text(), notice.remedy().empty() ? "read the plugin's log" : notice.remedy());
  }
  ExamineVolumes(plugin.report, findings);
  for (api::Finding& finding : *findings.mutable_findings()) finding.set_plugin(plugin.label());
  return findings;
}

Tone ToneOf(const api::Finding& finding) {
  if (finding.level() == Name(admin::Level::kProblem)) return Tone::kBad;
  if (finding.level() == Name(admin::Level::kWarning)) return Tone::kWarning;
  return finding.level() == Name(admin::Level::kOk) ? Tone::kGood : Tone::kPlain;
}

}  // namespace

api::Findings Doctor(const absl::StatusOr<std::vector<Plugin>>& plugins,
                     const std::optional<http::Endpoint>& docker) {
  const std::vector<Plugin> none;
  const std::vector<Plugin>& found = plugins.ok() ? *plugins : none;
  bool any_runs = false;
  bool swarm_expected = found.empty();
  for (const Plugin& plugin : found) {
    any_runs |= plugin.shim().running();
    swarm_expected |= plugin.shim().engine() == "swarm";
  }
  api::Findings all;
  const bool docker_judged = docker && ExamineDocker(*docker, swarm_expected, all);
  if (!plugins.ok()) {
    Add(all, admin::Level::kProblem, "shim", base::Why(plugins.status()),
        "for Swarm, wrap a plugin and enable it; for Nomad, put `csi-shim serve --` in front of "
        "the "
        "plugin's command");
  }
  std::set<std::string> said;  // A plugin's two shims find much the same.
  for (const Plugin& plugin : found) {
    const bool judged = docker_judged && plugin.shim().engine() == "swarm";
    const api::Findings own = ExaminePlugin(plugin, judged, any_runs);
    for (const api::Finding& finding : own.findings()) {
      if (said.insert(finding.SerializeAsString()).second) *all.add_findings() = finding;
    }
  }
  return all;
}

int CountFindings(const api::Findings& findings, admin::Level level) {
  return static_cast<int>(
      std::count_if(findings.findings().begin(), findings.findings().end(),
                    [level](const api::Finding& one) { return one.level() == Name(level); }));
}

void PrintFindings(const Terminal& terminal, const api::Findings& findings) {
  std::optional<std::string> plugin;
  for (const api::Finding& finding : findings.findings()) {
    if (finding.plugin() != plugin) {
      if (plugin) terminal.Line();
      plugin = finding.plugin();
      terminal.Line({{plugin->empty() ? "This host" : *plugin, Tone::kStrong}});
    }
    terminal.Line({"  ", {Padded(finding.level(), 9), ToneOf(finding)}, finding.text()});
    if (finding.remedy().empty()) continue;
    terminal.Line({Padded("", 11), {"remedy: ", Tone::kFaint}, finding.remedy()});
  }
  terminal.Line();
  terminal.Line(
      {absl::StrCat("Problems: ", CountFindings(findings, admin::Level::kProblem),
                    ". Warnings: ", CountFindings(findings, admin::Level::kWarning), ".")});
}

}  // namespace shim::cli
