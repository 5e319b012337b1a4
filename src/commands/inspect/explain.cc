#include "commands/inspect/explain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "commands/inspect/busy.h"
#include "commands/inspect/sections.h"
#include "commands/inspect/status.h"

namespace shim::inspect {
namespace {

bool IsFree(const api::Volume& volume) {
  return volume.steps().empty() && volume.claims().empty() && volume.users().empty();
}

// The claim that keeps it from the node that waits for it, if it is between two.
const api::Claim* LeftBehind(const api::Volume& volume) {
  const api::Claim* leaving = nullptr;
  bool awaited = false;
  for (const api::Claim& claim : volume.claims()) {
    if (claim.phase() == "unmounting" || claim.phase() == "detaching") leaving = &claim;
    awaited |= claim.phase() == "attaching";
  }
  return awaited ? leaving : nullptr;
}

// A user that the volume was given to, and that does not itself wait.
const api::User* FirstStarted(const api::Explanation& explanation) {
  const auto& waits = explanation.waits();
  for (const api::User& user : explanation.volume().users()) {
    const auto is_it = [&user](const api::Wait& wait) { return wait.task() == user.name(); };
    if (user.state() == "running" || std::ranges::none_of(waits, is_it)) return &user;
  }
  return nullptr;
}

std::string Summary(const Plugin& plugin, const api::Explanation& explanation) {
  const api::Shim& shim = plugin.shim();
  const api::Volume& volume = explanation.volume();
  if (volume.volume_id().empty()) return "has not been created yet";
  if (const api::Claim* old = LeftBehind(volume)) {
    if (const api::Node* node = plugin.FindNode(old->node()); node != nullptr && !node->up())
      return "is wanted on another node, but is still on " + old->node() + ", which is down";
    return "is wanted on another node, but is still " + old->phase() + " on " + old->node();
  }
  if (const api::User* user = FirstStarted(explanation)) {
    const int others = volume.users_size() - 1;
    return absl::StrCat("is in use by ", user->name(), user->node().empty() ? "" : " on ",
                        user->node(), others > 0 ? absl::StrCat(" and ", others, " more") : "");
  }
  if (!explanation.waits().empty()) {
    return "is wanted by " + explanation.waits(0).task() + ", which has not started";
  }
  if (IsFree(volume)) {
    const bool sees_all = shim.sees_cluster() || !plugin.HasEngine();
    return sees_all ? "is free: nothing holds it" : "is not held on this node";
  }
  const std::string state =
      plugin.WordFor(volume.state() == "created" ? "being attached" : volume.state());
  const std::string held = absl::StrCat(volume.uncertain() ? "may be " : "is ", state, " on ",
                                        absl::StrJoin(volume.nodes(), ", "));
  if (!explanation.processes().empty()) return held + ", and processes keep its mount busy";
  return shim.sees_cluster() ? held + ", although no task uses it" : held;
}

// What happens next, where the shim's report does not say.
void AddAdvice(const Found& found, api::Explanation& explanation) {
  const Plugin& plugin = *found.plugin;
  const api::Volume& volume = *found.volume;
  const auto add = [&](api::Notice notice) { *explanation.add_next() = std::move(notice); };
  const auto runs_here = [&plugin](const api::User& user) {
    return user.node() == plugin.NodeHere();
  };
  if (!explanation.processes().empty() && std::ranges::none_of(volume.users(), runs_here)) {
    return add(admin::NoticeOf("busy", "it cannot be unmounted while those processes are on it",
                               "end them, or make them leave it"));
  }
  if (!volume.outlook().empty() || IsFree(volume) || !plugin.shim().running()) return;
  if (const std::string name = plugin.DownNodeOf(volume); !name.empty()) {
    return add(admin::NoticeOf(
        "node-down", "the node " + name + " is down, and may still be writing, so it is kept",
        "bring the node back; or, if it is gone for good: " +
            CommandFor("release --node-gone " + Quoted(name), NameOf(volume))));
  }
  if (const api::Claim* old = LeftBehind(volume)) {
    return add(
        admin::NoticeOf("moving", "it moves as soon as " + old->node() + " has let go of it"));
  }
  if (const api::User* user = FirstStarted(explanation)) {
    return add(admin::NoticeOf(
        "in-use", "it stays as it is until its users have stopped, and is then released",
        user->remedy().empty() ? "to free it, stop the tasks that use it" : user->remedy()));
  }
  if (!explanation.waits().empty()) return;
  if (!explanation.calls().empty()) {
    return add(admin::NoticeOf("calls", "the calls above have to end first"));
  }
  add(admin::NoticeOf("engine", "the shim waits for the engine to let go of it",
                      "if it does not, see what a release would do: " +
                          CommandFor("release --dry-run", NameOf(volume))));
}

void AddElsewhere(const Found& found, api::Explanation& explanation) {
  const Plugin& plugin = *found.plugin;
  const api::Volume& volume = *found.volume;
  const auto add = [&](const std::string& host, const std::string& reason) {
    const auto& known = explanation.elsewhere();
    const auto same = [&host](const api::Elsewhere& one) { return one.host() == host; };
    if (host.empty() || host == plugin.NodeHere()) return;
    if (std::ranges::any_of(known, same)) return;
    api::Elsewhere& elsewhere = *explanation.add_elsewhere();
    elsewhere.set_host(host);
    // Only the plugin's ID is known on every node.
    elsewhere.set_command(
        CommandFor("explain", volume.volume_id().empty() ? volume.name() : volume.volume_id()));
    elsewhere.set_reason(reason);
  };
  for (const std::string& name : volume.nodes()) {
    const api::Node* node = plugin.FindNode(name);
    const bool reachable = node != nullptr ? node->up() : !plugin.shim().sees_cluster();
    const bool answered = node != nullptr && !node->shim_version().empty();
    if (!reachable || (answered && !volume.stuck())) continue;
    add(name, answered ? "the processes on its mounts there"
                       : "its mounts there, their errors and the processes on them");
  }
  const auto add_unasked = [&](const std::string& host, const std::string& reason) {
    if (std::ranges::count(plugin.report.shims(), host, &api::Shim::node) == 0) add(host, reason);
  };
  for (const api::Notice& notice : explanation.next())
    add_unasked(notice.host(), "the rest of the answer");
  for (const api::Wait& wait : explanation.waits()) {
    if (wait.error().empty()) add_unasked(wait.host(), "the plugin's calls and their errors");
  }
  if (plugin.shim().node_only()) {
    add(plugin.HostToAsk(), "what the engine knows, which this node cannot see");
  }
  const bool moving = std::ranges::any_of(volume.claims(), [](auto& claim) {
    return claim.phase() == "attaching" || claim.phase() == "detaching";
  });
  if (!moving || !volume.last_error().empty() || !explanation.calls().empty()) return;
  for (const api::Node& node : plugin.report.nodes()) {
    if (plugin.RunsController(node))
      add_unasked(node.name(), "the controller's calls and their errors");
  }
}

std::string Since(const google::protobuf::Timestamp& stamp, absl::Time now) {
  const absl::Time time = admin::TimeOf(stamp);
  if (time == absl::UnixEpoch()) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", time, absl::LocalTimeZone()) + " (" +
         Age(now - time) + " ago)";
}

std::vector<Row> HoldRows(const api::Volume& volume, absl::Time now) {
  std::vector<Row> rows = {{"HELD BY", "NODE", "SINCE", "DETAIL"}};
  for (const api::User& user : volume.users()) {
    rows.push_back({user.name(), user.node(), Since(user.since(), now), user.state()});
  }
  for (const api::Claim& claim : volume.claims()) {
    rows.push_back({"the engine's record", claim.node(), "", claim.phase()});
  }
  for (const api::Step& step : volume.steps()) {
    const std::string detail = absl::StrCat(step.uncertain() ? "perhaps " : "", step.state(),
                                            step.path().empty() ? "" : " at ", step.path());
    rows.push_back({"the plugin", step.node(), Since(step.since(), now), detail});
  }
  return rows;
}

}  // namespace

std::vector<api::Process> ProcessesOn(const Found& found) {
  api::Volume mounted;
  for (const ShimReport& source : found.plugin->sources) {
    if (!source.client || source.shim().remote()) continue;
    const api::Report report =
        source.client->Describe(found.volume->volume_id()).value_or(api::Report());
    for (const api::Volume& volume : report.volumes()) {
      if (volume.volume_id() == found.volume->volume_id()) mounted.MergeFrom(volume);
    }
  }
  return ProcessesOn(mounted);
}

api::Explanation Explain(const Found& found, const std::vector<api::Process>& processes) {
  const api::Volume& volume = *found.volume;
  api::Explanation explanation;
  *explanation.mutable_volume() = volume;
  explanation.mutable_processes()->Assign(processes.begin(), processes.end());
  for (const api::Call& call : found.plugin->report.calls()) {
    const bool named = !volume.volume_id().empty() || call.name() == volume.name();
    if (named && call.volume_id() == volume.volume_id()) *explanation.add_calls() = call;
  }
  for (const api::Wait& wait : found.plugin->report.waits()) {
    if (std::ranges::count(wait.volumes(), NameOf(volume)) > 0) *explanation.add_waits() = wait;
  }
  explanation.set_summary(NameOf(volume) + " " + Summary(*found.plugin, explanation));
  *explanation.mutable_next() = volume.outlook();
  AddAdvice(found, explanation);
  // Whatever is off or degraded may be what stops it.
  if (!IsFree(volume) || !explanation.waits().empty() || !found.plugin->shim().running()) {
    explanation.mutable_next()->MergeFrom(found.plugin->report.notices());
  }
  AddElsewhere(found, explanation);
  return explanation;
}

void PrintExplanation(const Terminal& terminal, const api::Explanation& explanation,
                      absl::Time now) {
  const api::Volume& volume = explanation.volume();
  const auto section = [&terminal](const std::string& title) {
    terminal.Line();
    terminal.Line({{title, Tone::kStrong}});
  };
  terminal.Line({{explanation.summary() + ".", volume.stuck() ? Tone::kBad : Tone::kStrong}});
  const std::string known =
      volume.volume_id().empty() ? "has given it no ID" : "knows it as " + volume.volume_id();
  terminal.Line({{"The plugin " + volume.plugin() + " " + known + ".", Tone::kFaint}});
  PrintSickMounts(terminal, {&volume});
  PrintWaits(terminal, explanation.waits(), now);
  if (!IsFree(volume)) {
    terminal.Line();
    terminal.Table(HoldRows(volume, now), "  ");
  }
  if (!explanation.processes().empty()) {
    section("Processes on its mounts");
    std::vector<Row> rows = {{"PID", "NAME", "USE", "PATH"}};
    for (const api::Process& process : explanation.processes()) {
      rows.push_back({absl::StrCat(process.pid()), process.name(), process.use(), process.path()});
    }
    terminal.Table(rows, "  ");
  }
  PrintCalls(terminal, {explanation.calls().begin(), explanation.calls().end()}, now);
  if (!volume.last_error().empty()) {
    section("Last error, at " + Since(volume.last_error_time(), now));
    terminal.Line({"  ", {volume.last_error(), Tone::kBad}});
  }
  if (!explanation.next().empty()) section("What happens next");
  for (const api::Notice& notice : explanation.next()) PrintNotice(terminal, notice);
  for (const api::Elsewhere& elsewhere : explanation.elsewhere()) {
    section("On " + elsewhere.host() + ", for " + elsewhere.reason());
    terminal.Line({"  ", elsewhere.command()});
  }
}

}  // namespace shim::inspect
