#include "commands/tasks/task.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace shim::tasks {

Secret ParseSecret(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

absl::Status CheckKey(const std::string& key) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!key.empty() && !absl::ascii_isdigit(key.front()) && std::ranges::all_of(key, fits))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--secret: a key is the name of a variable, as in --secret RESTIC_PASSWORD=NAME");
}

absl::Status NoSuchSecret(const Secret& secret, const std::string& what) {
  return absl::NotFoundError((secret.key.empty() ? "a --secret" : "--secret " + secret.key) +
                             " names no " + what);
}

}  // namespace shim::tasks
