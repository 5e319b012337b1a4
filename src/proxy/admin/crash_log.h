#pragma once

#include <absl/status/status.h>

#include "core/model/notice.h"
#include "core/ports/host.h"

// A file in the state folder that says when the proxy or its plugin ended without being asked to.
// Each line is "1 SECONDS WHAT STATUS": the format, the Unix time, "proxy", "plugin" or "start",
// and the status as wait(2) gives it.
namespace shim::admin {

struct Crash {
  absl::Time time;
  std::string process;
  int status = 0;
  bool since_restart = true;  // No start after it followed an orderly end.
};

struct CrashLog {
  std::vector<Crash> recent;  // Of the last day, the oldest first.
  core::Ending last_ending = core::Ending::kOrderly;
};

std::string CrashLogIn(const std::string& state_dir);

// Safe in a signal handler.
void AppendCrash(const char* path, const char* process, int status);
// For a proxy without a supervisor: it notes its own crash, as far as a signal tells it of that.
void AppendCrashOnFatalSignals(const std::string& path);

CrashLog ReadCrashLog(const std::string& path);
// The same when a proxy starts. It notes that start, and drops what is old.
CrashLog NoteStart(const std::string& path);

// Those of the day before `now`.
std::vector<Crash> CrashesOf(const CrashLog& log, const std::string& process, absl::Time now);
std::vector<core::Notice> CrashNotices(const CrashLog& log, absl::Time now);

// What a shim leaves in its state folder, in case it is killed before it can be asked.

// Without a notice, it removes the last.
absl::Status LeavePartingNotice(const std::string& state_dir,
                                const std::optional<core::Notice>& notice);
// Nothing if there is none, or one in another format.
std::optional<core::Notice> ReadPartingNotice(const std::string& state_dir);

}  // namespace shim::admin
