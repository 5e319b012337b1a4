#include "core/calls/tracer.h"

#include "lib/base/text.h"

namespace shim::core {

Event EventFor(std::string event, const Request& request, const Reason& why) {
  return {.event = std::move(event),
          .method = Name(request.method),
          .volume_id = request.volume_id,
          .origin = why.cause.empty() ? Origin::kEngine : Origin::kShim,
          .name = request.name,
          .node_id = request.node_id,
          .path = request.target_path.empty() ? request.staging_path : request.target_path,
          .reason = why.text,
          .cause = why.cause};
}

Answer Tracer::Answered(const Request& request, Answer answer, const Reason& why) const {
  Event event = EventFor("answered", request, why);
  if (event.volume_id.empty()) event.volume_id = answer.volume.id;
  event.origin = Origin::kEngine;
  event.code = answer.code;
  event.error = answer.message;
  event.duration = absl::ZeroDuration();
  Write(event);
  answer.from_shim = true;
  return answer;
}

Answer Tracer::Refused(const Request& request, Code code, const Reason& why) const {
  return Answered(request, Refusal(code, "csi-shim: " + why.text), why);
}

void Tracer::Repaired(const std::string& volume_id, const Reason& why,
                      const absl::Status& status) const {
  Write({.event = "repair",
         .volume_id = volume_id,
         .code = status.code(),
         .error = base::Why(status),
         .reason = why.text,
         .cause = why.cause});
}

void Tracer::Kept(const std::string& volume_id, const Reason& why) {
  auto& [text, time] = last_kept_[{volume_id, why.cause}];
  time = executor_.Now();
  if (std::exchange(text, why.text) == why.text) return;
  Write({.event = "kept", .volume_id = volume_id, .reason = why.text, .cause = why.cause});
}

bool Tracer::Permits(Mode mode, const std::string& volume_id, const Reason& why) {
  if (mode == Mode::kReport)
    Kept(volume_id, Reason(why.cause, "only reporting, as configured: " + why.text));
  return mode == Mode::kOn;
}

void Tracer::Expire() {
  const absl::Time old = executor_.Now() - absl::Minutes(15);
  std::erase_if(last_kept_, [&](const auto& entry) { return entry.second.second < old; });
}

}  // namespace shim::core
