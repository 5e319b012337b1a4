#pragma once

#include <absl/time/time.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/os/descriptor.h"

namespace shim::harness {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// Only a test that fails waits this long.
inline constexpr absl::Duration kPatience = absl::Seconds(30);

// Whether the condition comes to hold.
bool Eventually(const std::function<bool()>& condition, absl::Duration limit = kPatience);

// The built csi-shim, followed by `arguments`.
Words Shim(const Words& arguments = {});
Words operator+(Words front, const Words& back);

// A child whose output is kept. Of this process's variables it gets only PATH and the sanitizers',
// and it dials no engine unless told to. Destroying it ends it, and fails the test if a sanitizer
// spoke. Start it from the main thread, since it dies with the thread that did.
class Process {
 public:
  explicit Process(const Words& words, Variables variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::vector<pid_t> Children() const;  // The oldest first.
  bool Running();
  void Signal(int signal);
  // Its exit status, 128 plus the signal that ended it, or -1 if it goes on running.
  int Wait(absl::Duration limit = kPatience);
  int Stop(int signal);

  std::string Out() const;
  std::string Errors() const;

 private:
  os::Descriptor out_;
  os::Descriptor errors_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct Outcome {
  int status = 0;
  std::string out;
  std::string errors;
};

Outcome RunToEnd(const Words& words, const Variables& variables = {});

// False for one that has ended but was not waited for.
bool IsAlive(pid_t pid);
std::vector<pid_t> ChildrenOf(pid_t pid);
// A number from /proc/PID/status, such as "VmRSS" in KiB.
int64_t StatusNumber(pid_t pid, const std::string& key);
// Empty if it cannot be read.
std::string Contents(const std::string& path);

}  // namespace shim::harness
