#pragma once

#include <absl/status/statusor.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shim::process {

struct Program {
  std::vector<std::string> words;
  std::map<std::string, std::string> environment;
  // If set, it alone sees the first folder in place of the second. That needs CAP_SYS_ADMIN.
  std::optional<std::pair<std::string, std::string>> bind_mount;
};

// The file that the first word names, looked up in the program's own PATH.
absl::StatusOr<std::string> FindExecutable(const Program& program);

// Puts the path `to` in place of `from` wherever that stands in the arguments or the environment,
// other than as a part of a longer path.
void MovePath(Program& program, const std::string& from, const std::string& to);

// Starts it with no signal blocked. It is killed if this thread ends first.
absl::StatusOr<pid_t> Start(const Program& program, int input = STDIN_FILENO,
                            int output = STDOUT_FILENO);

struct Output {
  bool succeeded = false;
  std::string text;
};
// Gives it a short `input`, and waits for its end.
absl::StatusOr<Output> Run(const Program& program, const std::string& input);

// As fork(2), for a child that must not outlive its parent.
pid_t ForkBound();

}  // namespace shim::process
