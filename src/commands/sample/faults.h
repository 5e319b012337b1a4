#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

namespace shim::sample {

// One rule, such as "ControllerPublishVolume node=n2 delay=1s fail=UNAVAILABLE times=3".
struct Fault {
  std::string text;
  std::string method;  // "*" stands for every call that changes something.
  std::string node;    // The node that is attached or detached, else the plugin's own.
  std::string volume;  // An ID, or the name in a create.
  std::string while_exists;
  std::optional<int> times;

  absl::Duration delay;
  bool hang = false;  // Until the rule or its `while` file is gone.
  bool crash = false;
  absl::StatusCode fail = absl::StatusCode::kOk;
  bool after = false;  // The work is done first, so only its answer is late or lost.
};

// Rules are separated by newlines or semicolons, and their words by spaces or commas.
absl::StatusOr<std::vector<Fault>> ParseFaults(const std::string& text);

}  // namespace shim::sample
