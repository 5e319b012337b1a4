#include "commands/inspect/timeline.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

namespace shim::inspect {
namespace {

constexpr absl::Duration kSlowCall = absl::Seconds(1);
constexpr size_t kWidestName = 32;
constexpr size_t kMethodWidth = 25;  // ControllerUnpublishVolume

bool Answers(const core::Event& done, const core::Event& call) {
  return done.method == call.method && done.name == call.name && done.node_id == call.node_id &&
         done.path == call.path && (call.volume_id.empty() || done.volume_id == call.volume_id);
}

std::string Took(absl::Duration duration) {
  return duration < absl::Seconds(1)
             ? absl::StrFormat("%.1f ms", absl::ToDoubleMilliseconds(duration))
             : absl::StrFormat("%.1f s", absl::ToDoubleSeconds(duration));
}

std::string Outcome(const core::Event& event) {
  if (event.event == "call") return "sent";
  const bool has_method = !event.method.empty();
  std::string outcome = event.event == "done" || !has_method ? "" : event.event;
  if (event.code)
    absl::StrAppend(&outcome, outcome.empty() ? "" : " ", trace::CodeName(*event.code));
  if (event.event == "done" && event.duration) outcome += " in " + Took(*event.duration);
  if (event.queued >= kSlowCall) outcome += ", queued for " + Took(*event.queued);
  return outcome;
}

}  // namespace

void Timeline::Add(const trace::Entry& entry) {
  const core::Event& event = entry.event;
  if (event.method == "CreateVolume" && !event.volume_id.empty()) {
    names_.emplace(event.volume_id, event.name);
  }
  ShowOpenCalls(entry.time);
  if (event.event == "call") return open_.push_back(entry);
  const auto call = std::ranges::find_if(open_, [&](const trace::Entry& open) {
    return open.host == entry.host && Answers(event, open.event);
  });
  if (event.event == "done" && call != open_.end()) open_.erase(call);
  Print(entry);
}

void Timeline::ShowOpenCalls(absl::Time now) {
  while (!open_.empty() && now - open_.front().time > kSlowCall) {
    Print(open_.front());
    open_.pop_front();
  }
}

void Timeline::Print(const trace::Entry& entry) {
  const core::Event& event = entry.event;
  if (const std::string day = absl::FormatTime("%Y-%m-%d %Z", entry.time, zone_); day != day_) {
    terminal_.Line({{day_ = day, Tone::kStrong}});
  }
  const auto known = names_.find(event.volume_id);
  std::string name = known != names_.end() ? known->second : event.volume_id;
  if (name.empty()) name = event.name.empty() ? "-" : event.name;
  name_width_ = std::clamp(name.size(), name_width_, kWidestName);

  const bool own = event.origin == core::Origin::kShim || event.event == "answered";
  const Tone tone = own ? Tone::kOwn : Tone::kPlain;
  host_width_ = std::max(host_width_, entry.host.size());
  Row line = {{absl::FormatTime("%H:%M:%E3S  ", entry.time, zone_), Tone::kFaint},
              host_width_ == 0 ? "" : Padded(entry.host, host_width_ + 2),
              {own ? "* shim  " : "engine  ", tone},
              Padded(name, name_width_) + "  ",
              {Padded(event.method.empty() ? event.event : event.method, kMethodWidth), tone}};
  const auto add = [&line](const std::string& lead, const std::string& text, Tone how) {
    if (!text.empty()) line.emplace_back(lead + text, how);
  };
  add("  ", Outcome(event), trace::Failed(event) ? Tone::kBad : Tone::kPlain);
  add("  node ", event.node_id, Tone::kFaint);
  add("  ", event.path, Tone::kFaint);
  add("  ", event.error, Tone::kBad);
  add(event.method.empty() ? "  " : "  <- ", event.reason, tone);
  terminal_.Line(line);
}

}  // namespace shim::inspect
