#include "lib/os/file_system_check.h"

#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "lib/os/descriptor.h"

namespace shim::os {

absl::Status FileSystemCheck::Run(const std::string& path) {
  // The child shares this thread's memory, so no handler may run in it.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  // NOLINTNEXTLINE(bugprone-unsafe-functions): it copies no memory, and only this thread waits.
  const pid_t child = vfork();
  if (child == 0) {
    child_ = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_range(0, ~0U, 0);  // Or one that hangs would keep the shim's locks and sockets.
    if (killed_) kill(getpid(), SIGKILL);
    struct statfs unused {};
    _exit(statfs(path.c_str(), &unused) == 0 ? 0 : errno);  // Unlike stat, it uses no cache.
  }
  if (child < 0) return absl::UnavailableError(Error("cannot start a process").message());
  {
    const std::lock_guard lock(mutex_);
    child_ = 0;
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return absl::UnavailableError("its check is lost");
  if (!WIFEXITED(status)) return absl::DeadlineExceededError(path + " does not respond");
  const int error = WEXITSTATUS(status);
  // A FUSE mount may admit only its owner, or lack this call.
  if (error == 0 || error == EACCES || error == ENOSYS) return absl::OkStatus();
  const std::string words = std::generic_category().message(error);
  return error == ENOENT ? absl::NotFoundError(words) : absl::DataLossError(words);
}

void FileSystemCheck::Kill() {
  const std::lock_guard lock(mutex_);
  killed_ = true;
  if (const pid_t child = child_; child != 0) kill(child, SIGKILL);
}

}  // namespace shim::os
