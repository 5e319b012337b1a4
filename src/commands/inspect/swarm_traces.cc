#include "commands/inspect/swarm_traces.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include <future>

#include "commands/tasks/docker_tasks.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"

namespace shim::inspect {
namespace {

using Entries = std::deque<trace::Entry>;

constexpr char kRole[] = "trace";
constexpr absl::Duration kPoll = absl::Milliseconds(250);
constexpr absl::Duration kTimeout = absl::Seconds(30);
// A task's log may keep little, and Swarm is slow to carry it.
constexpr int kMostLines = 20'000;

std::vector<std::string> CommandOf(const std::string& driver, const trace::Filter& filter) {
  std::vector<std::string> words = {"trace", "--local", "--json", "--plugin=" + driver};
  for (const std::string& volume : filter.volumes) words.push_back("--volume=" + volume);
  for (const std::string& method : filter.methods) words.push_back("--method=" + method);
  for (const std::string& node : filter.nodes) words.push_back("--node=" + node);
  for (const auto& [flag, time] : {std::pair("--since=", filter.since), {"--until=", filter.until}})
    words.push_back(flag + absl::FormatTime(time, absl::UTCTimeZone()));
  if (filter.errors) words.emplace_back("--errors");
  return words;
}

// Of commands that were killed.
void RemoveOld(const docker::Client& docker) {
  const std::string label = absl::StrCat(swarm_api::kRoleLabel, "=", kRole);
  const auto all = docker.Get("/services" + docker::Where({{"label", label}})).value_or(nullptr);
  for (const http::Json& service : http::Items(all)) {
    if (absl::Now() - swarm_api::TimeOf(service["CreatedAt"]).value_or(absl::Now()) > 4 * kTimeout)
      docker.Remove("/services/" + http::Text(service, {"ID"})).IgnoreError();
  }
}

absl::StatusOr<Entries> Run(const docker::Client& docker, const tasks::Tasks& tasks,
                            const tasks::Spec& spec, const std::function<bool()>& interrupted) {
  RETURN_IF_ERROR(tasks.Start(spec));
  tasks::State state;
  for (const absl::Time end = absl::Now() + kTimeout; state.phase != tasks::State::kEnded;) {
    if (interrupted()) return absl::CancelledError("interrupted");
    if (absl::Now() > end) return absl::DeadlineExceededError(state.words);
    absl::SleepFor(kPoll);
    ASSIGN_OR_RETURN(state, tasks.Look(spec.name));
  }
  ASSIGN_OR_RETURN(const std::string log, docker.ServiceLog(spec.name, kMostLines, kTimeout));
  Entries entries;
  std::string said = state.words;
  for (const absl::string_view line : absl::StrSplit(log, "\r\n", absl::SkipEmpty())) {
    const std::optional<trace::Entry> entry = trace::Decode({line.data(), line.size()});
    entry ? entries.push_back(*entry) : void(said = std::string(line));
  }
  if (state.exit_status != 0) return absl::UnavailableError(said);
  return entries;
}

reach::TraceSource SourceOf(Entries entries) {
  return [entries = std::move(entries)]() mutable -> std::optional<trace::Entry> {
    if (entries.empty()) return std::nullopt;
    trace::Entry first = std::move(entries.front());
    entries.pop_front();
    return first;
  };
}

}  // namespace

NodeTraces FetchSwarmTraces(const docker::Client& docker, const std::function<bool()>& interrupted,
                            const Plugin& plugin, const trace::Filter& filter) {
  const api::Shim& shim = plugin.shim();
  if (shim.engine() != "swarm" || !shim.sees_cluster() || shim.standalone()) return {};
  RemoveOld(docker);
  const tasks::SwarmTasks tasks(docker, shim.driver());
  const uint32_t run = absl::Uniform<uint32_t>(absl::BitGen());
  NodeTraces traces;
  std::map<std::string, std::future<absl::StatusOr<Entries>>> running;
  for (const api::Node& node : plugin.report.nodes()) {
    if (node.self() || node.unanswered() == "no-plugin") continue;
    const auto about = swarm_api::ReadNode(
        docker.Get("/nodes/" + http::Escape(node.engine_id())).value_or(nullptr), shim.driver());
    if (node.shim_version().empty() || !about.ok() || !(*about)->active) {
      traces.emplace(
          node.name(),
          absl::UnavailableError(
              node.up() ? "Swarm runs no task there now, so run this on that node" : "it is down"));
      continue;
    }
    const tasks::Spec spec = {
        .name = absl::StrCat("csi-shim-trace-", absl::Hex(run), "-", node.engine_id()),
        .role = kRole,
        .node_id = node.engine_id(),
        .arguments = CommandOf(shim.driver(), filter),
        .docker_socket = true};
    running[node.name()] = std::async(std::launch::async, [&, spec] {
      absl::StatusOr<Entries> entries = Run(docker, tasks, spec, interrupted);
      tasks.Remove(spec.name).IgnoreError();
      return entries;
    });
  }
  for (auto& [node, answer] : running) {
    absl::StatusOr<Entries> entries = answer.get();
    if (entries.ok() && entries->size() >= kMostLines) {
      traces.emplace(node,
                     absl::OutOfRangeError(absl::StrCat("only its last ", kMostLines,
                                                        " are shown; add --since or --until")));
    }
    entries.ok() ? traces.emplace(node, SourceOf(*std::move(entries)))
                 : traces.emplace(node, entries.status());
  }
  return traces;
}

}  // namespace shim::inspect
