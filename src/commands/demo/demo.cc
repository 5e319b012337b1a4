#include "commands/demo/demo.h"

#include <absl/cleanup/cleanup.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "commands/demo/swarm_calls.h"
#include "commands/inspect/traces.h"
#include "commands/sample/backend.h"
#include "commands/sample/plugin.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "lib/process/program.h"
#include "proxy/trace/writer.h"

namespace shim::demo {
namespace {

using inspect::Tone;

// The sockets below it must fit a socket address.
constexpr size_t kLongestTemporaryFolder = 48;

// Prints and checks how it ended, by the storage's own records and not by anyone's answers.
absl::Status Conclude(const inspect::Terminal& terminal, const std::string& folder,
                      const std::string& volume_id, bool should_be_free) {
  ASSIGN_OR_RETURN(
      const sample::Disk disk,
      sample::Backend(folder + "/storage").Find(sample::Backend::Kind::kVolume, volume_id));
  const bool is_free = disk.attachments.empty() && disk.stages.empty() && disk.publishes.empty();
  terminal.Line({"  => ", is_free ? inspect::Words("created: free for any node", Tone::kGood)
                                  : inspect::Words("stuck: in use, with no user", Tone::kBad)});
  terminal.Line();
  if (is_free == should_be_free) return absl::OkStatus();
  return absl::InternalError(is_free ? "the volume was freed without the shim"
                                     : "the shim did not free the volume");
}

absl::Status Directly(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line(
      {{"1. Swarm's calls, straight to a plugin that insists on CSI's order", Tone::kStrong}});
  RETURN_IF_ERROR(os::MakeFolders(folder + "/published"));
  const sample::Options options = {
      .root = folder + "/storage", .node_id = kNode, .make_staging = true, .no_mounts = true};
  ASSIGN_OR_RETURN(const auto plugin, sample::Plugin::Listen(folder + "/csi.sock", options));
  ASSIGN_OR_RETURN(const std::string id, PlaySwarm(folder + "/csi.sock", folder, terminal));
  return Conclude(terminal, folder, id, /*should_be_free=*/false);
}

// Its log goes to a file, so that it does not break into the story.
absl::StatusOr<pid_t> StartShim(const std::string& folder) {
  std::error_code error;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return os::Error("cannot find this program in /proc", error.value());
  ASSIGN_OR_RETURN(const os::Descriptor log, os::Open(folder + "/log", O_WRONLY | O_CREAT));
  const os::Descriptor errors(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  const absl::Cleanup restore = [&errors] { dup2(errors.get(), STDERR_FILENO); };
  dup2(log.get(), STDERR_FILENO);
  return process::Start(
      {.words = {self, "serve", "--engine", "swarm", "--listen", folder + "/csi.sock",
                 "--state-dir", folder + "/state", "--", self, "sample-plugin", "--root",
                 folder + "/storage", "--node-id", kNode, "--no-mounts"},
       .environment = {{"CSI_SHIM_DOCKER_HOST", "none"}}});
}

absl::Status ThroughShim(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line({{"2. The same calls, through csi-shim", Tone::kStrong}});
  RETURN_IF_ERROR(os::MakeFolders(folder + "/published"));
  ASSIGN_OR_RETURN(const pid_t shim, StartShim(folder));
  const absl::StatusOr<std::string> id = PlaySwarm(folder + "/csi.sock", folder, terminal);
  kill(shim, SIGTERM);
  waitpid(shim, nullptr, 0);
  if (!id.ok()) {
    return absl::InternalError(base::Why(id.status()) + "; the shim's log: " +
                               os::ReadFile(folder + "/log", 1 << 16).value_or(""));
  }
  return Conclude(terminal, folder, *id, /*should_be_free=*/true);
}

absl::Status ShowTrace(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line({{"3. What the plugin got: csi-shim trace --volume data", Tone::kStrong}});
  const inspect::TraceQuery query = {.volumes = {kVolumeName}};
  ASSIGN_OR_RETURN(auto traces, inspect::Traces::Open({}, trace::DefaultPath(folder + "/state"),
                                                      query, absl::Now()));
  inspect::Timeline timeline(terminal);
  inspect::PrintTraces(terminal, traces, &timeline, /*follow=*/false);
  return absl::OkStatus();
}

}  // namespace

absl::Status Run(const inspect::Terminal& terminal) {
  std::signal(SIGPIPE, SIG_IGN);  // The folder is removed even if the reader leaves early.
  const std::string wished = os::Environment()["TMPDIR"];
  const bool usable = wished.starts_with('/') && wished.size() <= kLongestTemporaryFolder;
  ASSIGN_OR_RETURN(const auto folder, os::TemporaryFolder::Make(usable ? wished : "/tmp"));
  RETURN_IF_ERROR(Directly(terminal, folder / "1"));
  RETURN_IF_ERROR(ThroughShim(terminal, folder / "2"));
  return ShowTrace(terminal, folder / "2");
}

}  // namespace shim::demo
