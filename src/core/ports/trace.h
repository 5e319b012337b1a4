#pragma once

#include <absl/time/time.h>

#include "core/model/method.h"

namespace shim::core {

struct Event {
  // "call" (sent to the plugin), "done" (its answer), "joined", "dropped", "answered" (by the shim
  // alone), "repair" (a change made in the engine), "kept" (a release withheld) or "notice".
  std::string event;
  std::string method;
  std::string volume_id;
  Origin origin = Origin::kShim;
  std::string name;
  std::string node_id;
  std::string path;
  std::optional<Code> code;
  std::string error;
  std::optional<absl::Duration> duration;
  std::optional<absl::Duration> queued;
  std::string reason;  // In words, for whatever the shim did itself.
  std::string cause;   // The reason's kind: one of a few fixed words, fit for a metric's label.
};

class Trace {
 public:
  virtual ~Trace() = default;
  virtual void Write(const Event& event) = 0;
};

}  // namespace shim::core
