#pragma once

#include <string>
#include <vector>

namespace shim::os {

// A process as /proc shows it. One that has ended, or is another user's, reads as empty.
struct Process {
  int pid = 0;
  std::string folder;  // Such as "/proc/42".

  std::string Name() const;
  // Where a link such as "cwd" or "ns/mnt" points.
  std::string Link(const std::string& name) const;
  // These paths are as the process sees them.
  std::vector<std::string> OpenFiles() const;
  std::vector<std::string> MappedFiles() const;
};

// By pid.
std::vector<Process> Processes(const std::string& proc = "/proc");

// Such as "was killed by signal 11", from a status that wait(2) gave.
std::string HowItEnded(int status);

}  // namespace shim::os
