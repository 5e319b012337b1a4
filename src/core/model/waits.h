#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/model/method.h"

// What keeps tasks from starting, in terms that fit any engine.
namespace shim::core {

// A task that has waited this long is a problem, whatever the cause.
inline constexpr absl::Duration kLongWait = absl::Minutes(1);

// A call that failed each time that it was sent, from `since` until `last`.
struct FailingCall {
  Method method = Method::kCreate;
  std::string volume_id;
  std::string name;     // Of a create.
  std::string node_id;  // Of an attach or detach: the node's CSI ID.
  std::string error;    // With the method's name, and without secrets.
  absl::Time since;
  absl::Time last;
  bool lasting = false;  // It has failed for seconds. A single failure is ordinary.

  // An engine's pauses grow with the time that it has been trying, up to ten minutes.
  bool IsRetried(absl::Time now) const {
    return now - last < absl::Seconds(20) + std::min(2 * (last - since), absl::Minutes(10));
  }

  bool operator==(const FailingCall&) const = default;
};

// A task or allocation that has not started, or a volume that waits to be created.
struct Wait {
  std::string task;  // Empty if no task asks for the volume yet.
  std::string service;
  std::string node;  // Its host's name, once the engine has chosen one.
  absl::Time since;
  std::string volume;                // The name of the one that is in its way, or of its first.
  std::vector<std::string> volumes;  // The names of all that it asks for.
  std::string cause;                 // A fixed word, such as "attach".
  std::string text;
  std::string error;  // The plugin's own.
  std::string engine_says;
  std::string remedy;
  std::string host;    // Where the plugin's call is made.
  bool stuck = false;  // It has waited for kLongWait, or its call keeps failing.
};

}  // namespace shim::core
