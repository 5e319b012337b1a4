#include "commands/reach/folder.h"

#include <absl/time/clock.h>
#include <unistd.h>

#include "lib/base/status.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "proxy/admin/conversion.h"
#include "proxy/admin/crash_log.h"
#include "proxy/trace/files.h"
#include "proxy/trace/writer.h"

namespace shim::reach {
namespace {

absl::StatusOr<api::Report> FromLedger(const std::string& state_dir, const std::string& no_answer) {
  absl::StatusOr<core::Report> report = admin::ReadLedger(state_dir);
  if (absl::IsPermissionDenied(report.status())) return report.status();
  if (!report.ok()) {
    const core::Notice unread = {"ledger", base::Why(report.status())};
    report = core::Report{.now = absl::Now(), .notices = {unread}};
  }
  core::Notice notice = {
      "shim", "no shim runs on " + state_dir + ", so only its ledger was read",
      "unless this node is drained: enable the plugin, or start its job or unit"};
  if (!no_answer.empty()) {
    notice.text = no_answer + "; only its ledger was read";
    notice.remedy = "read the plugin's log";
  } else if (const std::optional<core::Notice> parting = admin::ReadPartingNotice(state_dir)) {
    notice.text += "; " + parting->text;
    notice.remedy = parting->remedy;
  } else if (access(state_dir.c_str(), W_OK) != 0) {
    notice.text = "no shim answers on " + state_dir + ", which cannot be written";
    notice.remedy = "mend its disk; a shim that runs there then catches up by itself";
  }
  report->notices.push_back(notice);
  const admin::CrashLog crashes = admin::ReadCrashLog(admin::CrashLogIn(state_dir));
  std::ranges::move(admin::CrashNotices(crashes, absl::Now()), std::back_inserter(report->notices));
  return admin::Encode(*report, os::HostName(), "");
}

class Local final : public Folder {
 public:
  explicit Local(std::string path) : path_(std::move(path)) {}

  absl::StatusOr<std::vector<admin::Client>> Clients() const override {
    return admin::Client::AllIn(path_);
  }

  absl::StatusOr<api::Report> ReadLedger(const std::string& no_answer) const override {
    return FromLedger(path_, no_answer);
  }

  absl::StatusOr<TraceSource> OpenTrace(const std::string& name,
                                        trace::Filter filter) const override {
    std::string file = name.empty() ? trace::DefaultPath(path_) : path_ + "/" + name;
    if (name.starts_with('/')) {
      ASSIGN_OR_RETURN(const std::vector<admin::Client> clients, Clients());
      file = clients.empty() ? name : admin::PathOfFile(clients.front().path(), name);
    }
    return OpenTraceFile(file, std::move(filter));
  }

  std::string path() const override { return path_; }

 private:
  const std::string path_;
};

}  // namespace

std::shared_ptr<const Folder> LocalFolder(std::string path) {
  return std::make_shared<Local>(std::move(path));
}

absl::StatusOr<TraceSource> OpenTraceFile(const std::string& path, trace::Filter filter) {
  // The current file is missing for a moment after each rotation.
  if (!os::Exists(path) && !os::Exists(trace::Generation(path, 1)))
    return absl::NotFoundError("there is no trace at " + path);
  return [reader = std::make_shared<trace::Reader>(path), filter = std::move(filter)]() mutable {
    std::optional<trace::Entry> entry = reader->Next();
    while (entry && !filter.Follows(*entry)) entry = reader->Next();
    return entry;
  };
}

}  // namespace shim::reach
