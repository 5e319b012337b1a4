#include "commands/inspect/doctor.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "commands/inspect/dockerd.h"
#include "commands/inspect/sections.h"
#include "commands/inspect/versions.h"
#include "core/model/report.h"
#include "lib/base/text.h"

namespace shim::inspect {
namespace {

using admin::Add;

bool RunsUnderDocker(const api::Shim& shim) { return shim.engine() == "swarm"; }

// A shim without an engine gives no advice.
std::string Or(const std::string& advice, const char* general) {
  return advice.empty() ? general : advice;
}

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
  const auto has_steps = [](const api::Volume& volume) { return !volume.steps().empty(); };
  const auto& volumes = plugin.report.volumes();
  // An engine may greet a plugin only once, and so say nothing to a proxy that was started again.
  Add(findings,
      std::ranges::any_of(volumes, has_steps) ? admin::Level::kNote : admin::Level::kWarning,
      "calls", text,
      Or(shim.advice().never_called(),
         "point the engine at the shim's --listen socket, and not at the plugin's own"));
}

void ExamineNodes(const Plugin& plugin, api::Findings& findings) {
  const api::Shim& shim = plugin.shim();
  std::vector<std::string> managers;
  std::vector<std::string> others;
  int controllers = 0;
  std::set<std::string> killed;  // Their notices say why.
  for (const api::Notice& notice : plugin.report.notices()) {
    if (notice.topic() == core::kSlowStartTopic) killed.insert(notice.host());
  }
  for (const api::Node& node : plugin.report.nodes()) {
    if (plugin.RunsController(node)) ++controllers;
    if (!node.up() || !node.csi_id().empty() || killed.contains(node.name())) continue;
    (node.controller() && !plugin.RunsController(node) ? managers : others).push_back(node.name());
  }
  const std::string install = Or(shim.advice().node_without_plugin(), "run the plugin there");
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
  if (managers.empty() && others.empty() && killed.empty()) {
    Add(findings, admin::Level::kOk, "nodes", "every node that is up has the plugin");
  }
  if (managers.empty() && controllers == 0 && plugin.Attaches().value_or(false)) {
    Add(findings, admin::Level::kProblem, "nodes",
        "no healthy controller runs, so nothing can be attached",
        Or(shim.advice().no_controller(), "run the plugin's controller"));
  }
}

void ExamineEngine(const Plugin& plugin, api::Findings& findings) {
  const api::Shim& shim = plugin.shim();
  const auto& notices = plugin.report.notices();
  const auto about_api = [](const api::Notice& notice) { return notice.topic() == "engine-api"; };
  if (!plugin.HasEngine()) {
    Add(findings, admin::Level::kNote, "engine", "no engine's rules apply: calls are only ordered",
        "if a container engine calls the shim, name it with --engine");
  } else if (shim.node_only()) {
    Add(findings, admin::Level::kNote, "nodes",
        "this node cannot see the others, or what the engine holds",
        "also run csi-shim doctor on " + plugin.HostToAsk());
  } else if (shim.sees_cluster()) {
    if (std::ranges::none_of(notices, about_api)) {
      Add(findings, admin::Level::kOk, "engine-api",
          "the shim reads the cluster, and nothing was denied");
    }
    ExamineNodes(plugin, findings);
    ExamineAnswers(plugin.report,
                   RunsUnderDocker(shim)
                       ? "csi-shim wrap " + Quoted(shim.driver()) + " --replace --all-nodes"
                       : "install it on each client, and restart the plugin's jobs",
                   findings);
  }
}

void ExamineVolumes(const Plugin& plugin, api::Findings& findings) {
  const api::Report& report = plugin.report;
  for (const api::Volume& volume : report.volumes()) {
    if (!volume.stuck()) continue;
    const std::string down = plugin.DownNodeOf(volume);
    Add(findings, admin::Level::kWarning, "volumes",
        "the volume " + NameOf(volume) +
            (down.empty() ? " is stuck" : " is kept on node " + down + ", which is down"),
        CommandFor("explain", NameOf(volume)));
  }
  for (const api::Orphan& orphan : report.orphans()) {
    Add(findings, admin::Level::kWarning, "volumes",
        "the outcome of a create of " + orphan.name() + " was lost, so it may have left a volume",
        "look for that name in the storage system");
  }
}

api::Findings ExaminePlugin(const Plugin& plugin, bool version_checked, bool others_run) {
  api::Findings findings;
  const api::Shim& shim = plugin.shim();
  const bool version_hidden = shim.node_only() && shim.engine_version().empty();
  if (!version_checked && !version_hidden && !shim.standalone() && plugin.HasEngine() &&
      !shim.engine().empty()) {
    ExamineVersion(shim.engine(), shim.engine_version(), findings);
  }
  for (const ShimReport& source : plugin.sources) {
    if (!source.client) continue;
    api::Findings own;
    ExamineShim(source, own);
    if (!shim.standalone()) ExamineCalled(plugin, source.shim(), own);
    for (api::Finding& finding : *own.mutable_findings()) {
      const bool fine = finding.level() == Name(admin::Level::kOk) ||
                        finding.level() == Name(admin::Level::kNote);
      if (!fine && source.shim().node() != plugin.NodeHere())
        finding.set_text("on node " + source.shim().node() + ": " + finding.text());
    }
    findings.MergeFrom(own);
  }
  ExamineEngine(plugin, findings);
  for (const api::Notice& notice : plugin.report.notices()) {
    // The folder of a plugin that has left this host is no reason to fail the others.
    const bool grave = shim.running() ? notice.problem() : !others_run;
    Add(findings, grave ? admin::Level::kProblem : admin::Level::kWarning, notice.topic(),
        notice.text(), notice.remedy().empty() ? "read the plugin's log" : notice.remedy());
  }
  ExamineWaits(plugin.report, admin::TimeOf(shim.now()), findings);
  ExamineSickMounts(plugin.report, findings);
  ExamineVolumes(plugin, findings);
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
  // Otherwise an engine was named, and the error says what is wrong with it.
  const bool no_shim = plugins.ok() ? plugins->empty() : absl::IsNotFound(plugins.status());
  bool docker_expected = no_shim;
  for (const Plugin& plugin : found) {
    any_runs |= plugin.shim().running();
    docker_expected |= RunsUnderDocker(plugin.shim());
  }
  api::Findings all;
  const bool docker_checked = docker && ExamineDocker(*docker, docker_expected, all);
  if (!plugins.ok()) {
    Add(all, admin::Level::kProblem, "shim", base::Why(plugins.status()),
        no_shim ? "put the shim in front of a plugin: see csi-shim wrap --help and csi-shim serve "
                  "--help"
                : "");
  }
  std::set<std::string> said;  // A plugin's two shims find much the same.
  for (const Plugin& plugin : found) {
    const bool checked = docker_checked && RunsUnderDocker(plugin.shim());
    const api::Findings own = ExaminePlugin(plugin, checked, any_runs);
    for (const api::Finding& finding : own.findings()) {
      if (said.insert(finding.SerializeAsString()).second) *all.add_findings() = finding;
    }
  }
  return all;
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
  const auto count = [&](admin::Level level) {
    return std::ranges::count(findings.findings(), Name(level), &api::Finding::level);
  };
  terminal.Line({absl::StrCat("Problems: ", count(admin::Level::kProblem),
                              ". Warnings: ", count(admin::Level::kWarning), ".")});
}

}  // namespace shim::inspect
