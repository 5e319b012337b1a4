#include "core/steward.h"

#include "base/text.h"

namespace shim::core {

Steward::Steward(const World& outside, const Policy& limits)
    : world(outside), policy(limits), ledger(world, policy) {}

Event EventFor(std::string event, const Request& request, const Why& why) {
  return {.event = std::move(event),
          .method = Name(request.method),
          .volume_id = request.volume_id,
          .origin = why.cause.empty() ? Origin::kEngine : Origin::kShim,
          .name = request.name,
          .node_id = request.node_id,
          .path = request.target_path.empty() ? request.staging_path : request.target_path,
          .reason = why.reason,
          .cause = why.cause};
}

Answer Steward::Say(const Request& request, Answer answer, const Why& why) const {
  Event event = EventFor("answered", request, why);
  if (event.volume_id.empty()) event.volume_id = answer.volume.id;
  event.origin = Origin::kEngine;
  event.code = answer.code;
  event.error = answer.message;
  event.duration = absl::ZeroDuration();
  world.trace.Write(event);
  return answer;
}

bool Steward::May(Mode mode, const std::string& volume_id, const Why& why) {
  if (mode == Mode::kReport) {
    Keep(volume_id, Why(why.cause, "only reporting, as configured: " + why.reason));
  }
  return mode == Mode::kOn;
}

void Steward::Keep(const std::string& volume_id, const Why& why) {
  auto& [reason, time] = said[{volume_id, why.cause}];
  time = Now();
  if (std::exchange(reason, why.reason) == why.reason) return;
  world.trace.Write(
      {.event = "kept", .volume_id = volume_id, .reason = why.reason, .cause = why.cause});
}

void Steward::Repaired(const std::string& volume_id, const Why& why,
                       const absl::Status& status) const {
  world.trace.Write({.event = "repair",
                     .volume_id = volume_id,
                     .code = status.code(),
                     .error = base::Why(status),
                     .reason = why.reason,
                     .cause = why.cause});
}

bool Steward::QuietSince(const std::string& volume_id, const std::string& place,
                         absl::Time time) const {
  const auto known = recent.find(VolumeLine(volume_id));
  if (known == recent.end()) return true;
  const auto call = known->second.last_call.find(place);
  return call == known->second.last_call.end() || call->second < time;
}

void Steward::AnotherControllerMayHaveActed() {
  sole_controller_since = Now();
  for (const auto& [id, volume] : ledger.volumes()) {
    for (const Step& step : volume.steps) {
      if (step.state != State::kAttached || step.hearsay) continue;
      ledger.Edit(id).Find(step.state, step.place)->hearsay = true;
    }
  }
  for (const auto& [name, known] : ledger.creations()) {
    if (known.hearsay) continue;
    Creation creation = known;
    creation.hearsay = true;
    ledger.Put(std::move(creation));
  }
}

Recent& Steward::RecentIn(const std::string& line) {
  Recent& entry = recent[line];
  entry.touched = Now();
  return entry;
}

}  // namespace shim::core
