#include "commands/inspect/traces.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include "csi.pb.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "proxy/config/values.h"

namespace shim::inspect {
namespace {

constexpr absl::Duration kFollowPoll = absl::Milliseconds(100);

absl::StatusOr<std::string> MethodMeant(const std::string& word) {
  std::map<std::string, std::string> methods = {{"create", "CreateVolume"},
                                                {"delete", "DeleteVolume"},
                                                {"attach", "ControllerPublishVolume"},
                                                {"detach", "ControllerUnpublishVolume"},
                                                {"stage", "NodeStageVolume"},
                                                {"unstage", "NodeUnstageVolume"},
                                                {"publish", "NodePublishVolume"},
                                                {"unpublish", "NodeUnpublishVolume"}};
  std::vector<std::string> choices;
  choices.reserve(methods.size());
  for (const auto& [short_name, method] : methods) choices.push_back(short_name);
  const auto& file = *::csi::v1::ProbeRequest::descriptor()->file();
  for (int s = 0; s < file.service_count(); ++s) {
    for (int m = 0; m < file.service(s)->method_count(); ++m) {
      const std::string& method = choices.emplace_back(file.service(s)->method(m)->name());
      methods[absl::AsciiStrToLower(method)] = method;
    }
  }
  if (const auto found = methods.find(absl::AsciiStrToLower(word)); found != methods.end()) {
    return found->second;
  }
  return absl::InvalidArgumentError("--method: CSI has no method \"" + word +
                                    "\" (the nearest is \"" + config::Nearest(word, choices) +
                                    "\")");
}

absl::StatusOr<absl::Time> TimeMeant(const char* flag, const std::string& text, absl::Time now) {
  if (const auto ago = config::ParseDuration(text); ago.ok()) return now - *ago;
  const absl::TimeZone zone = absl::LocalTimeZone();
  const std::string today = absl::FormatTime("%Y-%m-%d ", now, zone);
  absl::Time time;
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S",
                             "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    if (absl::ParseTime(format, text, zone, &time, nullptr)) return time;
    if (!text.empty() && absl::ParseTime(format, today + text, zone, &time, nullptr)) return time;
  }
  return absl::InvalidArgumentError(std::string(flag) + ": \"" + text +
                                    "\" is neither a duration such as 10m nor a time such as 14:30 "
                                    "or 2025-06-01T14:30:00Z");
}

absl::StatusOr<trace::Filter> FilterOf(const TraceQuery& query, absl::Time now) {
  trace::Filter filter = {.volumes = {query.volumes.begin(), query.volumes.end()},
                          .nodes = {query.nodes.begin(), query.nodes.end()},
                          .errors = query.errors};
  for (const std::string& word : query.methods) {
    ASSIGN_OR_RETURN(const std::string method, MethodMeant(word));
    filter.methods.insert(method);
  }
  if (!query.since.empty()) {
    ASSIGN_OR_RETURN(filter.since, TimeMeant("--since", query.since, now));
  }
  if (!query.until.empty()) {
    ASSIGN_OR_RETURN(filter.until, TimeMeant("--until", query.until, now));
  }
  return filter;
}

// The trace has the plugin's IDs, where the operator may have typed the engine's names.
trace::Filter WithIds(trace::Filter filter, const TraceQuery& query, const Plugin& plugin,
                      const api::Shim& shim) {
  for (const std::string& name : query.volumes) {
    for (const api::Volume& volume : plugin.report.volumes()) {
      if (IsCalled(volume, name)) filter.volumes.insert(volume.volume_id());
    }
  }
  for (const std::string& name : query.nodes) {
    const api::Node* node = plugin.FindNode(name);
    if (node != nullptr && !node->csi_id().empty()) filter.nodes.insert(node->csi_id());
    if (name != shim.node() && name != shim.node_id() && (node == nullptr || !node->self()))
      continue;
    filter.on_own_node = true;
    if (!shim.node_id().empty()) filter.nodes.insert(shim.node_id());
  }
  return filter;
}

void Warn(const std::string& node, const absl::Status& why) {
  base::Log("warning: lines are missing" + (node.empty() ? "" : " from node " + node) + ": " +
            base::Why(why));
}

}  // namespace

absl::Status Traces::Add(const Plugin& plugin, const trace::Filter& filter, const TraceQuery& query,
                         const FetchTraces& fetch) {
  absl::Status missing;
  std::set<const reach::Folder*> opened;
  for (const ShimReport& source : plugin.sources) {
    if (!opened.insert(source.folder.get()).second) continue;
    const api::Shim& shim = source.shim();
    const auto next = source.folder->OpenTrace(shim.trace(), WithIds(filter, query, plugin, shim));
    if (next.ok()) sources_.push_back({shim.node(), *next});
    if (!next.ok() && shim.remote()) Warn(shim.node(), next.status());
    missing.Update(next.status());
  }
  if (!fetch) return missing;
  for (const auto& [node, next] : fetch(plugin, WithIds(filter, query, plugin, plugin.shim())))
    next.ok() ? sources_.push_back({node, *next}) : Warn(node, next.status());
  return missing;
}

absl::StatusOr<Traces> Traces::Open(const std::vector<Plugin>& plugins, const std::string& file,
                                    const TraceQuery& query, absl::Time now,
                                    const FetchTraces& fetch) {
  ASSIGN_OR_RETURN(const trace::Filter filter, FilterOf(query, now));
  Traces traces;
  traces.until_ = filter.until;
  if (!file.empty()) {
    ASSIGN_OR_RETURN(traces.sources_.emplace_back().next, reach::OpenTraceFile(file, filter));
  }
  absl::Status missing;
  for (const Plugin& plugin : plugins) missing.Update(traces.Add(plugin, filter, query, fetch));
  if (traces.sources_.empty())
    return absl::NotFoundError(base::Why(missing) +
                               "; if it is kept elsewhere, name it with --file");
  const std::string first = traces.sources_.front().host;
  if (std::ranges::count(traces.sources_, first, &Source::host) == std::ssize(traces.sources_)) {
    for (Source& source : traces.sources_) source.host.clear();
  }
  return traces;
}

void Traces::Source::Advance() {
  if (head || ended || !next) return;
  const absl::StatusOr<std::optional<trace::Entry>> entry = next();
  head = entry.value_or(std::nullopt);
  ended = !head;
  if (head) head->host = host;
  if (entry.ok()) return;
  Warn(host, entry.status());
  next = nullptr;
}

std::optional<trace::Entry> Traces::Next() {
  Source* first = nullptr;
  for (Source& source : sources_) {
    source.Advance();
    if (source.head && (first == nullptr || source.head->time < first->head->time)) first = &source;
  }
  if (first != nullptr) return std::exchange(first->head, std::nullopt);
  for (Source& source : sources_) source.ended = false;
  return std::nullopt;
}

void PrintTraces(const Terminal& terminal, Traces& traces, Timeline* timeline, bool follow) {
  while (true) {
    const bool last = !follow || absl::Now() > traces.until();
    while (const std::optional<trace::Entry> entry = traces.Next()) {
      timeline != nullptr ? timeline->Add(*entry) : terminal.Line({trace::Encode(*entry)});
    }
    if (timeline != nullptr) timeline->ShowOpenCalls(last ? absl::InfiniteFuture() : absl::Now());
    if (!terminal.Flush() || last) return;
    absl::SleepFor(kFollowPoll);
  }
}

}  // namespace shim::inspect
