#include "commands/inspect/traces.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include "csi.pb.h"
#include "lib/base/status.h"
#include "lib/os/file.h"
#include "proxy/config/values.h"
#include "proxy/trace/files.h"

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

std::string TraceOf(const ShimReport& source) {
  const api::Shim& shim = source.shim();
  if (shim.trace().empty()) return trace::DefaultPath(shim.state_dir());
  if (!shim.trace().starts_with('/')) return shim.state_dir() + "/" + shim.trace();
  return source.client ? source.client->Reach(shim.trace()) : shim.trace();
}

// The current file is missing for a moment after each rotation.
bool IsTrace(const std::string& path) {
  return os::Exists(path) || os::Exists(trace::Generation(path, 1));
}

}  // namespace

absl::StatusOr<Traces> Traces::Open(const std::vector<Plugin>& plugins, const std::string& file,
                                    const TraceQuery& query, absl::Time now) {
  ASSIGN_OR_RETURN(const trace::Filter filter, FilterOf(query, now));
  std::map<std::string, trace::Filter> wanted;
  if (!file.empty()) wanted.emplace(file, filter);
  for (const Plugin& plugin : plugins) {
    for (const ShimReport& source : plugin.sources) {
      wanted.emplace(TraceOf(source), WithIds(filter, query, plugin, source.shim()));
    }
  }
  Traces traces;
  std::string missing;
  for (auto& [path, its_filter] : wanted) {
    missing = path;
    if (IsTrace(path)) traces.sources_.push_back({trace::Reader(path), std::move(its_filter)});
  }
  if (!traces.sources_.empty()) return traces;
  return absl::NotFoundError(
      "there is no trace at " + missing +
      (file.empty() ? "; if it is kept elsewhere, name it with --file" : ""));
}

void Traces::Source::Advance() {
  while (!head && !ended) {
    head = reader.Next();
    ended = !head;
    if (ended) return;
    // So a name finds the whole life of a volume that has been deleted since.
    const core::Event& event = head->event;
    if (event.method == "CreateVolume" && !event.volume_id.empty() &&
        filter.volumes.contains(event.name)) {
      filter.volumes.insert(event.volume_id);
    }
    if (!filter.Passes(*head)) head.reset();
  }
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
