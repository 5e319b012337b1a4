#include "proxy/metrics/counters.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "proxy/trace/entry.h"

namespace shim::metrics {
namespace {

bool Undoes(const std::string& method) {
  const std::optional<core::Method> known = core::MethodNamed(method);
  return known == core::Method::kDetach || known == core::Method::kUnstage ||
         known == core::Method::kUnpublish;
}

void AddUsage(const core::Report& report, std::string& text) {
  using Figure = std::function<std::optional<int64_t>(const core::VolumeReport&)>;
  const auto add = [&](const char* name, const char* help, const Figure& figure) {
    Family family(text, name, "gauge", help);
    for (const core::VolumeReport& one : report.volumes) {
      const std::string& id = one.volume.id;
      if (const std::optional<int64_t> value = figure(one)) {
        family.Add({{"volume", one.engine_name.empty() ? id : one.engine_name}, {"volume_id", id}},
                   static_cast<double>(*value));
      }
    }
  };
  const auto age = [&](const std::map<std::string, absl::Time>& times) -> Figure {
    return [&](const core::VolumeReport& one) -> std::optional<int64_t> {
      const auto found = times.find(one.volume.id);
      if (found == times.end()) return std::nullopt;
      return absl::ToInt64Seconds(absl::Now() - found->second);
    };
  };
  add("snapshot_age_seconds", "The age of a volume's last good snapshot.",
      age(report.last_snapshots));
  add("backup_age_seconds", "The age of a volume's last good backup.", age(report.last_backups));
  // Only what this node has measured, so that a series does not come and go with a survey.
  const auto measured = [](auto kind, auto part) -> Figure {
    return [=](const core::VolumeReport& one) -> std::optional<int64_t> {
      if (!one.usage || !one.usage_node.empty() || !((*one.usage).*kind)) return std::nullopt;
      return (*((*one.usage).*kind)).*part;
    };
  };
  using core::Usage;
  add("volume_size_bytes", "The size of a volume's disk.", [](const core::VolumeReport& one) {
    return one.size > 0 ? std::optional(one.size) : std::nullopt;
  });
  add("volume_used_bytes", "What is used of a mounted volume.",
      measured(&Usage::bytes, &Usage::Amount::used));
  add("volume_total_bytes", "What its file system holds.",
      measured(&Usage::bytes, &Usage::Amount::total));
  add("volume_used_inodes", "The inodes in use.", measured(&Usage::inodes, &Usage::Amount::used));
  add("volume_total_inodes", "All of its inodes.", measured(&Usage::inodes, &Usage::Amount::total));
}

// Only this node's, so that a sum over the nodes counts each once.
void AddSickMounts(const core::Report& report, std::string& text) {
  const auto self = std::ranges::find(report.nodes, true, &core::NodeReport::self);
  Family family(text, "sick_mount", "gauge", "A volume's mount on this node is lost or fails.");
  for (const core::VolumeReport& one : report.volumes) {
    std::string users;
    for (const core::User& user : one.users) {
      if (user.node.empty() || self == report.nodes.end() || user.node == self->name)
        users += (users.empty() ? "" : ", ") + user.name;
    }
    for (const core::SickMount& sick : one.sick_mounts) {
      if (!sick.node.empty()) continue;
      family.Add({{"volume", one.engine_name.empty() ? one.volume.id : one.engine_name},
                  {"path", sick.path},
                  {"cause", sick.cause},
                  {"users", users},
                  {"remedy", sick.remedy}},
                 1);
    }
  }
}

void AddWaits(const core::Report& report, std::string& text) {
  constexpr size_t kLongestLabel = 300;
  Family family(text, "waiting_seconds", "gauge",
                "How long a task, or a volume that is not created yet, has waited.");
  std::set<Labels> added;  // A service's tasks can wait alike. The longest wait comes first.
  for (const core::Wait& wait : report.waits) {
    const Labels labels = {{"volume", wait.volume},
                           {"service", wait.service},
                           {"node", wait.node.empty() ? wait.host : wait.node},
                           {"cause", wait.cause},
                           {"error", wait.error.substr(0, kLongestLabel)},
                           {"engine_says", wait.engine_says.substr(0, kLongestLabel)}};
    if (added.insert(labels).second)
      family.Add(labels, absl::ToDoubleSeconds(report.now - wait.since));
  }
}

}  // namespace

void Counters::Histogram::Add(absl::Duration duration) {
  const double seconds = absl::ToDoubleSeconds(duration);
  ++counts.at(std::lower_bound(kSeconds.begin(), kSeconds.end(), seconds) - kSeconds.begin());
  sum += seconds;
}

void Counters::Write(const core::Event& event) {
  next_.Write(event);
  Count(event);
}

void Counters::Count(const core::Event& event) {
  const std::lock_guard lock(mutex_);
  const bool own = event.origin == core::Origin::kShim;
  const auto code = [&event] { return trace::CodeName(event.code.value_or(core::Code::kOk)); };
  if (event.event == "call") {
    if (event.queued) queued_[event.method].Add(*event.queued);
  } else if (event.event == "done") {
    ++calls_[{event.method, own ? "shim" : "engine", code()}];
    if (event.duration) latency_[event.method].Add(*event.duration);
    if (own && !trace::Failed(event) && Undoes(event.method)) {
      ++releases_[{event.method, event.cause}];
    }
  } else if (event.event == "joined") {
    ++joins_[{event.method}];
  } else if (event.event == "dropped") {
    ++drops_[{event.method}];
  } else if (event.event == "answered") {
    ++answers_[{event.method, event.cause, code()}];
  } else if (event.event == "repair") {
    ++repairs_[{event.cause, code()}];
  } else if (event.event == "forced") {
    ++forced_;
  } else if (event.event == "failover") {
    ++failovers_[{event.cause}];
    last_failover_ = event.duration.value_or(absl::ZeroDuration());
  }
}

void Counters::Print(std::string& text, const char* name, const char* help, const Histograms& all) {
  Family family(text, name, "histogram", help);
  for (const auto& [method, histogram] : all) {
    double count = 0;
    for (size_t i = 0; i < histogram.counts.size(); ++i) {
      count += static_cast<double>(histogram.counts.at(i));
      const std::string bound = i < kSeconds.size() ? absl::StrCat(kSeconds.at(i)) : "+Inf";
      family.Add({{"method", method}, {"le", bound}}, count, "_bucket");
    }
    family.Add({{"method", method}}, histogram.sum, "_sum");
    family.Add({{"method", method}}, count, "_count");
  }
}

std::string Counters::Text() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  const auto print = [&text](const char* name, const char* help, const Counts& counts,
                             const std::vector<const char*>& keys) {
    Family family(text, name, "counter", help);
    for (const auto& [values, count] : counts) {
      Labels labels;
      for (size_t i = 0; i < keys.size(); ++i) labels.emplace_back(keys[i], values[i]);
      family.Add(labels, static_cast<double>(count));
    }
  };
  print("calls_total", "Calls that the plugin answered.", calls_, {"method", "origin", "code"});
  print("joins_total", "Calls that joined an equal one.", joins_, {"method"});
  print("drops_total", "Calls whose caller left before they were sent.", drops_, {"method"});
  print("answers_total", "Calls that the shim answered itself.", answers_,
        {"method", "reason", "code"});
  print("releases_total", "Steps that the shim undid itself.", releases_, {"method", "reason"});
  print("repairs_total", "Changes that the shim made in the engine.", repairs_, {"reason", "code"});
  print("forced_releases_total", "Volumes taken from a node that had not unmounted them.",
        {{{}, forced_}}, {});
  print("failovers_total", "Volumes taken from a node that was down.", failovers_, {"proof"});
  Family(text, "last_failover_seconds", "gauge", "From its node being down until it was free.")
      .Add({}, absl::ToDoubleSeconds(last_failover_));
  Print(text, "call_duration_seconds", "The plugin's time for a call.", latency_);
  Print(text, "queue_duration_seconds", "A call's wait before it was sent.", queued_);
  return text;
}

std::string Gauges(const core::Report& report) {
  std::string text;
  const auto gauge = [&text](const char* name, const char* help, double value) {
    Family(text, name, "gauge", help).Add({}, value);
  };
  const auto volumes = [&report](const auto& counts) {
    return static_cast<double>(std::count_if(report.volumes.begin(), report.volumes.end(), counts));
  };
  Family(text, "info", "gauge", "The engine, and its name for the plugin.")
      .Add({{"engine", report.engine}, {"driver", report.driver}}, 1);

  Family by_state(text, "volumes", "gauge", "Volumes by the furthest step that the ledger holds.");
  for (const core::Level state : {core::Level::kCreated, core::Level::kAttached,
                                  core::Level::kStaged, core::Level::kPublished}) {
    by_state.Add({{"state", core::Name(state)}},
                 volumes([state](const auto& one) { return core::LevelOf(one.volume) == state; }));
  }
  gauge("stuck_volumes", "Unused volumes that are held longer than a release should take.",
        volumes([](const auto& one) { return one.stuck; }));
  gauge("uncertain_volumes", "Volumes with a step whose outcome is not known.",
        volumes([](const auto& one) { return core::IsUncertain(one.volume); }));
  gauge("possible_orphans", "Creates whose outcome was lost.",
        static_cast<double>(report.orphans.size()));
  gauge("open_calls", "Calls that wait or are under way.",
        static_cast<double>(report.calls.size()));
  absl::Time oldest = report.now;
  for (const core::CallReport& call : report.calls) oldest = std::min(oldest, call.since);
  gauge("oldest_call_seconds", "The age of the oldest open call.",
        absl::ToDoubleSeconds(report.now - oldest));

  Family names(text, "volume_info", "gauge", "The engine's name for each of the plugin's IDs.");
  for (const core::VolumeReport& one : report.volumes) {
    if (report.sees_cluster && !one.engine_name.empty())
      names.Add({{"volume_id", one.volume.id}, {"name", one.engine_name}}, 1);
  }
  AddWaits(report, text);
  AddSickMounts(report, text);
  AddUsage(report, text);

  std::set<std::string> topics;
  for (const core::Notice& notice : report.notices) topics.insert(notice.topic);
  Family notices(text, "notice", "gauge", "Something is off or degraded; status says what.");
  for (const std::string& topic : topics) notices.Add({{"topic", topic}}, 1);
  return text;
}

Family::Family(std::string& text, const std::string& name, const char* type, const char* help)
    : text_(text), name_("csi_shim_" + name) {
  absl::StrAppend(&text_, "# HELP ", name_, " ", help, "\n# TYPE ", name_, " ", type, "\n");
}

void Family::Add(const Labels& labels, double value, const char* suffix) {
  absl::StrAppend(&text_, name_, suffix);
  const char* before = "{";
  for (const auto& [key, label] : labels) {
    absl::StrAppend(&text_, std::exchange(before, ","), key, "=\"",
                    absl::StrReplaceAll(base::Printable(label), {{"\\", "\\\\"}, {"\"", "\\\""}}),
                    "\"");
  }
  absl::StrAppendFormat(&text_, "%s %.15g\n", labels.empty() ? "" : "}", value);
}

}  // namespace shim::metrics
