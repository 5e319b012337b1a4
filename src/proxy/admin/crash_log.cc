#include "proxy/admin/crash_log.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>

#include "lib/http/json.h"
#include "lib/os/file.h"
#include "lib/os/processes.h"

namespace shim::admin {
namespace {

constexpr absl::Duration kMemory = absl::Hours(24);
constexpr size_t kMostLines = 2000;
constexpr size_t kMaxBytes = 1 << 20;
constexpr char kStart[] = "start";

constexpr char kNoticeFile[] = "/notice.json";
constexpr int kNoticeFormat = 1;
constexpr size_t kMaxNoticeBytes = 64 << 10;

// From outside, or by the kernel when memory has run out.
bool WasKilled(int status) { return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL; }

std::vector<Crash> ReadLines(const std::string& path) {
  std::vector<Crash> lines;
  const std::string text = os::ReadFile(path, kMaxBytes).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    int64_t seconds = 0;
    int status = 0;
    if (words.size() == 4 && words[0] == "1" && absl::SimpleAtoi(words[1], &seconds) &&
        absl::SimpleAtoi(words[3], &status) &&
        absl::Now() - absl::FromUnixSeconds(seconds) < kMemory) {
      lines.push_back({absl::FromUnixSeconds(seconds), words[2], status});
    }
  }
  return lines;
}

CrashLog LogOf(const std::vector<Crash>& lines) {
  CrashLog log;
  for (const Crash& line : lines) {
    if (line.process != kStart) {
      log.recent.push_back(line);
      log.last_ending = WasKilled(line.status) ? core::Ending::kKilled : core::Ending::kCrashed;
    } else if (std::exchange(log.last_ending, core::Ending::kOrderly) == core::Ending::kOrderly) {
      for (Crash& crash : log.recent) crash.since_restart = false;
    }
  }
  return log;
}

}  // namespace

std::string CrashLogIn(const std::string& state_dir) { return state_dir + "/crashes"; }

void AppendCrash(const char* path, const char* process, int status) {
  std::array<char, 64> line = {'1', ' '};
  char* end = std::to_chars(line.data() + 2, line.end(), time(nullptr)).ptr;
  *end++ = ' ';
  end = std::ranges::copy(std::string_view(process), end).out;
  *end++ = ' ';
  end = std::to_chars(end, line.end(), status).ptr;
  *end++ = '\n';
  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;
  std::ignore = write(file, line.data(), end - line.data());
  close(file);
}

void AppendCrashOnFatalSignals(const std::string& path) {
  static const std::string& file = *new std::string(path);  // A crash may come during the exit.
  static std::array<char, 64 << 10> stack;
  const stack_t spare = {.ss_sp = stack.data(), .ss_size = stack.size()};
  sigaltstack(&spare, nullptr);
  struct sigaction action = {};
  action.sa_flags = SA_RESETHAND | SA_ONSTACK;
  action.sa_handler = [](int signal) {
    AppendCrash(file.c_str(), "proxy", signal);
    raise(signal);
  };
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
}

CrashLog ReadCrashLog(const std::string& path) { return LogOf(ReadLines(path)); }

CrashLog NoteStart(const std::string& path) {
  std::vector<Crash> lines = ReadLines(path);
  const core::Ending ending = LogOf(lines).last_ending;
  lines.push_back({absl::Now(), kStart});
  CrashLog log = LogOf(lines);
  log.last_ending = ending;
  if (log.recent.empty()) {
    unlink(path.c_str());
    return log;
  }
  std::string text;
  for (size_t i = lines.size() - std::min(lines.size(), kMostLines); i < lines.size(); ++i) {
    absl::StrAppend(&text, "1 ", absl::ToUnixSeconds(lines[i].time), " ", lines[i].process, " ",
                    lines[i].status, "\n");
  }
  os::ReplaceFile(path, text).IgnoreError();
  return log;
}

std::vector<Crash> CrashesOf(const CrashLog& log, const std::string& process, absl::Time now) {
  std::vector<Crash> crashes = log.recent;
  std::erase_if(crashes, [&](const Crash& one) {
    return one.process != process || now - one.time >= kMemory;
  });
  return crashes;
}

std::vector<core::Notice> CrashNotices(const CrashLog& log, absl::Time now) {
  std::vector<core::Notice> notices;
  for (const std::string process : {"proxy", "plugin"}) {
    const std::vector<Crash> crashes = CrashesOf(log, process, now);
    if (crashes.empty()) continue;
    const Crash& last = crashes.back();
    core::Notice& notice = notices.emplace_back("crash");
    notice.text = absl::StrCat(
        "the ", process, " ", os::HowItEnded(last.status), " at ",
        absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", last.time, absl::UTCTimeZone()),
        crashes.size() > 1 ? absl::StrCat(", and has ended ", crashes.size(), " times in a day")
                           : "");
    notice.remedy = "read the plugin's log";
    if (WasKilled(last.status)) {
      notice.remedy = "if nobody killed it, look for a lack of memory in the kernel's log";
    } else if (process == "proxy") {
      notice.remedy =
          "this is a fault of csi-shim: report it, with what csi-shim trace shows before that time";
    }
    notice.problem = process == "proxy" && std::ranges::any_of(crashes, [](const Crash& one) {
                       return one.since_restart && !WasKilled(one.status);
                     });
  }
  return notices;
}

absl::Status LeavePartingNotice(const std::string& state_dir,
                                const std::optional<core::Notice>& notice) {
  const std::string path = state_dir + kNoticeFile;
  if (!notice) return unlink(path.c_str()) == 0 ? absl::OkStatus() : os::Error(path);
  return os::ReplaceFile(path, http::Dump({{"format", kNoticeFormat},
                                           {"topic", notice->topic},
                                           {"text", notice->text},
                                           {"remedy", notice->remedy}}));
}

std::optional<core::Notice> ReadPartingNotice(const std::string& state_dir) {
  const std::string text = os::ReadFile(state_dir + kNoticeFile, kMaxNoticeBytes).value_or("");
  const http::Json json = http::ParseJson(text).value_or(http::Json());
  if (http::Number(json, {"format"}) != kNoticeFormat) return std::nullopt;
  return core::Notice{http::Text(json, {"topic"}), http::Text(json, {"text"}),
                      http::Text(json, {"remedy"}), "", /*problem=*/true};
}

}  // namespace shim::admin
