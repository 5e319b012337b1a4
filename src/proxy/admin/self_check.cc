#include "proxy/admin/self_check.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "core/model/notice.h"
#include "csi.pb.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/rpc/client.h"

namespace shim::admin {
namespace {

constexpr absl::Duration kProbeTimeout = absl::Seconds(5);
// Room for the trace and the ledger's log at their default sizes.
constexpr uint64_t kEnoughRoom = 64 << 20;

}  // namespace

void ExaminePlugin(const std::string& socket, const core::Advice& advice, api::Findings& findings) {
  const rpc::Response response =
      rpc::Client(socket).Call({.method = "/csi.v1.Identity/Probe", .timeout = kProbeTimeout});
  ::csi::v1::ProbeResponse probe;
  const std::string remedy = absl::StrCat(
      "read ", advice.plugin_log.empty() ? "the plugin's log" : advice.plugin_log,
      "; the usual causes are a wrong token and a storage system that is out of reach");
  if (!response.ok()) {
    // Only the code: the message could quote a token, and has not been through the scrubber.
    Add(findings, Level::kProblem, "plugin",
        "the plugin fails its health probe with " + absl::StatusCodeToString(response.status.code),
        remedy);
  } else if (!probe.ParseFromString(response.body.value_or("")) ||
             (probe.has_ready() && !probe.ready().value())) {
    Add(findings, Level::kProblem, "plugin", "the plugin says that it is not ready", remedy);
  } else {
    Add(findings, Level::kOk, "plugin", "the plugin passes its health probe");
  }
}

void ExamineStateDir(const std::string& state_dir, api::Findings& findings) {
  const int before = findings.findings_size();
  const auto add = [&](Level level, const std::string& text, const std::string& remedy) {
    Add(findings, level, "state-folder", "the state folder " + text, remedy);
  };
  struct stat folder = {};
  struct statfs disk = {};
  if (stat(state_dir.c_str(), &folder) != 0 || statfs(state_dir.c_str(), &disk) != 0 ||
      access(state_dir.c_str(), W_OK) != 0) {
    add(Level::kProblem, base::Why(os::Error("cannot be written")),
        "make it writable, or choose another with --state-dir");
    return;
  }
  const uint64_t room = disk.f_bavail * disk.f_bsize;
  if (room < kEnoughRoom || (disk.f_files > 0 && disk.f_ffree == 0)) {
    add(Level::kWarning, absl::StrCat("is nearly full: ", room >> 20, " MB are free"),
        "free space on its disk; without a ledger, releases pause");
  }
  if (disk.f_type == TMPFS_MAGIC || disk.f_type == OVERLAYFS_SUPER_MAGIC) {
    add(Level::kWarning,
        disk.f_type == TMPFS_MAGIC
            ? "is in memory, so a reboot loses the ledger"
            : "is in a container's own layer, so an upgrade loses the ledger",
        "set --state-dir to a folder on the host's disk");
  }
  if ((folder.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    add(Level::kWarning,
        absl::StrFormat("has mode %04o, so others can replace the ledger", folder.st_mode & 07777),
        "give it mode 0700");
  }
  for (const std::string& name : os::List(state_dir)) {
    if (!name.starts_with("ledger.db.damaged-") || name.ends_with("-wal")) continue;
    add(Level::kWarning, "holds a damaged ledger that was set aside: " + name,
        "check the disk, then remove that file");
  }
  if (findings.findings_size() == before) {
    add(Level::kOk, absl::StrCat("is on a disk with ", room >> 20, " MB free"), "");
  }
}

void ExaminePropagation(const std::string& mountinfo, const std::string& folder,
                        const core::Advice& advice, api::Findings& findings) {
  const absl::StatusOr<bool> shared = os::IsShared(mountinfo, folder);
  if (shared.value_or(false)) {
    Add(findings, Level::kOk, core::kMountsTopic,
        "mounts under " + folder + " propagate to the host");
    return;
  }
  Add(findings, Level::kProblem, core::kMountsTopic,
      "mounts under " + folder + " do not propagate, so containers would see an empty folder",
      advice.no_propagation.empty() ? "put it on a shared mount (mount --make-rshared)"
                                    : advice.no_propagation);
}

}  // namespace shim::admin
