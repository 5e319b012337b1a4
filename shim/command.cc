#include "command.h"

#include "lib/base/log.h"
#include "lib/base/text.h"

namespace shim {
namespace {

std::map<std::string, Command>& Registered() {
  static std::map<std::string, Command> commands;
  return commands;
}

}  // namespace

std::optional<std::string> Arguments::Find(const std::string& name) const {
  const auto found = given.find(name);
  if (found == given.end() || found->second.empty()) return std::nullopt;
  return found->second.back();
}

std::string Arguments::Get(const std::string& name, const std::string& fallback) const {
  return Find(name).value_or(fallback);
}

std::vector<std::string> Arguments::All(const std::string& name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>() : found->second;
}

absl::StatusOr<std::map<std::string, std::string>> Arguments::Pairs(const std::string& name) const {
  std::map<std::string, std::string> pairs;
  for (const std::string& pair : All(name)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      return absl::InvalidArgumentError(name + ": expected KEY=VALUE");
    pairs[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return pairs;
}

bool Register(Command command) {
  std::string name = command.name;
  return Registered().emplace(std::move(name), std::move(command)).second;
}

const std::map<std::string, Command>& Commands() { return Registered(); }

int Exit(const absl::Status& status) {
  if (status.ok()) return 0;
  base::Log(base::Why(status));
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace shim
