#include "lib/os/processes.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "lib/os/file.h"

namespace shim::os {

std::string Process::Name() const {
  std::string name = ReadFile(folder + "/comm", 4096).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

std::string Process::Link(const std::string& name) const {
  std::error_code ignored;
  return std::filesystem::read_symlink(folder + "/" + name, ignored);
}

std::vector<std::string> Process::OpenFiles() const {
  std::vector<std::string> paths;
  for (const std::string& fd : List(folder + "/fd")) {
    if (std::string path = Link("fd/" + fd); path.starts_with('/'))
      paths.push_back(std::move(path));
  }
  return paths;
}

std::vector<std::string> Process::MappedFiles() const {
  std::vector<std::string> paths;
  const std::string maps = ReadFile(folder + "/maps", 64 << 20).value_or("");
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    const size_t start = line.find('/');
    if (start != absl::string_view::npos) paths.emplace_back(line.substr(start));
  }
  return paths;
}

std::vector<Process> Processes(const std::string& proc) {
  std::vector<Process> processes;
  for (const std::string& name : List(proc)) {
    Process process = {.folder = proc + "/"};
    process.folder += name;
    if (absl::SimpleAtoi(name, &process.pid)) processes.push_back(std::move(process));
  }
  std::ranges::sort(processes, {}, &Process::pid);
  return processes;
}

std::string HowItEnded(int status) {
  return WIFSIGNALED(status) ? "was killed by signal " + std::to_string(WTERMSIG(status))
                             : "exited with status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace shim::os
