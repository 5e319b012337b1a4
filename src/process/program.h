#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace shim::process {

struct Program {
  std::vector<std::string> words;
  std::map<std::string, std::string> environment;
};

// The file that the first word names, looked up in the program's own PATH.
absl::StatusOr<std::string> FindExecutable(const Program& program);

// Puts the path `to` in place of `from` wherever that stands in the arguments or the environment,
// other than as a part of a longer path.
void MovePath(Program& program, const std::string& from, const std::string& to);

// Starts it with no signal blocked. It is killed if this thread ends first.
absl::StatusOr<pid_t> Start(const Program& program);

// As fork(2), for a child that must not outlive its parent.
pid_t ForkBound();

}  // namespace shim::process
