#include "commands/serve/plugin_host.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "lib/base/status.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/system.h"
#include "lib/rpc/socket.h"

namespace shim::serve {
namespace {

constexpr absl::Duration kTimeToDie = absl::Milliseconds(500);

bool SharesOurMounts(const std::string& process) {
  const auto same = [&](const char* link) {
    struct stat ours {};
    struct stat theirs {};
    return stat(absl::StrCat("/proc/self/", link).c_str(), &ours) == 0 &&
           stat(absl::StrCat("/proc/", process, "/", link).c_str(), &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
  };
  return same("ns/mnt") && same("root");
}

absl::Status SetAccessOf(const std::string& folder, const csi::RootAccess& access) {
  ASSIGN_OR_RETURN(const os::Descriptor root,
                   os::Open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat now {};
  if (fstat(root.get(), &now) != 0) return os::Error("cannot read its owner");
  // Only what differs, so that a server that forbids root to change them is no obstacle later.
  const uid_t user = access.user.value_or(now.st_uid);
  const gid_t group = access.group.value_or(now.st_gid);
  if ((user != now.st_uid || group != now.st_gid) && fchown(root.get(), user, group) != 0 &&
      errno != EROFS) {
    return os::Error("cannot set its owner");
  }
  if (access.mode && *access.mode != (now.st_mode & 07777) &&
      fchmod(root.get(), *access.mode) != 0 && errno != EROFS) {
    return os::Error("cannot set its mode");
  }
  return absl::OkStatus();
}

async::Task<absl::Status> AnswerOf(std::string path, async::Future<absl::Status> done) {
  const std::optional<absl::Status> status = co_await done.Within(kFolderTimeout);
  co_return status.value_or(absl::DeadlineExceededError(path + " does not respond"));
}

}  // namespace

// Finds the plugin's entry in /proc. Safe on any thread.
class PluginHost::Process {
 public:
  Process(std::string socket, pid_t child) : socket_(std::move(socket)), child_(child) {}

  // "self" if it sees what the shim sees, and empty if it cannot be seen.
  std::string Entry() {
    const std::lock_guard lock(mutex_);
    if (known_) return entry_;
    const std::optional<pid_t> listener = rpc::ListenerOf(socket_);
    known_ = listener.has_value();
    // The mounts of a plugin that is restarting are still there, if they were ours too.
    if (!listener && entry_ == "self") return entry_;
    entry_.clear();
    for (const pid_t pid : {listener.value_or(0), child_}) {
      const std::string entry = std::to_string(pid);
      if (pid == 0 || !os::Exists("/proc/" + entry)) continue;
      entry_ = SharesOurMounts(entry) ? "self" : entry;
      break;
    }
    return entry_;
  }

  std::string Reach(const std::string& path) {
    const std::string entry = Entry();
    return entry.empty() || entry == "self" ? path : absl::StrCat("/proc/", entry, "/root", path);
  }

  void Forget() {
    const std::lock_guard lock(mutex_);
    known_ = false;
  }

 private:
  const std::string socket_;
  const pid_t child_;
  std::mutex mutex_;
  bool known_ = false;
  std::string entry_;
};

PluginHost::PluginHost(loop::Loop& loop, std::shared_ptr<Mailbox> mailbox, std::string socket,
                       pid_t child, core::Ending last_ending)
    : executor_(loop.executor()),
      mailbox_(std::move(mailbox)),
      process_(std::make_shared<Process>(std::move(socket), child)),
      supervised_(child != 0),
      last_ending_(last_ending),
      reader_(loop) {}

std::string PluginHost::BootId() { return os::BootId(); }

void PluginHost::EndPlugin() { kill(supervised_ ? getppid() : getpid(), SIGTERM); }

absl::Time PluginHost::WallClock() { return absl::FromChrono(std::chrono::system_clock::now()); }

void PluginHost::ConnectionChanged() { process_->Forget(); }

// All who ask during one reading share the next, so nobody gets a table older than the question.
async::Future<PluginHost::Table> PluginHost::Mounts() {
  if (!next_table_) next_table_.emplace();
  if (!std::exchange(reading_, true)) executor_.Spawn(ReadTables());
  return *next_table_;
}

async::Task<> PluginHost::ReadTables() {
  const auto read = [process = process_]() -> Table {
    const std::string entry = process->Entry();
    if (entry.empty()) return nullptr;
    absl::StatusOr<core::MountTable> table = os::ReadMounts(entry);
    if (!table.ok() || table->empty()) return nullptr;
    return std::make_shared<core::MountTable>(*std::move(table));
  };
  while (next_table_) {
    const async::Future<Table> asked = *std::exchange(next_table_, std::nullopt);
    const async::Future<Table> reading = reader_.Do(read);
    Table table = co_await reading;
    asked.Resolve(std::move(table));
  }
  reading_ = false;
}

async::Future<absl::Status> PluginHost::MakeFolder(const std::string& path) {
  const auto make = [process = process_, path] {
    return os::MakeFolders(process->Reach(path), 0750);
  };
  return Begin(executor_, OnOwnThread(path, make));
}

async::Future<absl::Status> PluginHost::RemoveFolder(const std::string& path) {
  const auto remove = [process = process_, path] {
    const bool gone = rmdir(process->Reach(path).c_str()) == 0 || errno == ENOENT;
    return gone ? absl::OkStatus() : os::Error("cannot remove " + path);
  };
  return Begin(executor_, OnOwnThread(path, remove));
}

async::Future<absl::Status> PluginHost::RemoveLostAndFound(const std::string& path) {
  const auto remove = [process = process_, path] {
    const std::string root = process->Reach(path);
    const std::string folder = root + "/lost+found";
    // A root without one may be long to list.
    if (!os::Exists(folder) || os::List(root).size() > 1 || rmdir(folder.c_str()) == 0)
      return absl::OkStatus();
    return os::Error("cannot remove " + folder);
  };
  return Begin(executor_, OnOwnThread(path, remove));
}

// A mount that hangs keeps one check at most, even if that cannot be killed. These do not count
// against the cap, or many such mounts would stop the stages of sound ones.
async::Future<absl::Status> PluginHost::CheckFileSystem(const std::string& path) {
  const auto [known, is_new] = checks_.try_emplace(path);
  const Check check = known->second;
  if (is_new) {
    StartThread([process = process_, path,
                 child = check.child] { return child->Run(process->Reach(path)); },
                [this, path, check](const absl::Status& status) {
                  if (checks_.contains(path) && checks_[path].child == check.child)
                    checks_.erase(path);
                  check.done.Resolve(status);
                });
  }
  return Begin(executor_, AwaitCheck(path, check));
}

async::Task<absl::Status> PluginHost::AwaitCheck(std::string path, Check check) {
  const absl::Status status = co_await AnswerOf(path, check.done);
  check.child->Kill();
  co_return status;
}

async::Task<> PluginHost::EndCheck(std::string path) {
  const auto check = checks_.extract(path);
  if (check.empty()) co_return;
  check.mapped().child->Kill();
  co_await check.mapped().done.Within(kTimeToDie);
}

async::Future<absl::Status> PluginHost::MakeReadOnly(const std::string& path) {
  const auto make = [process = process_, path] {
    if (process->Entry() == "self") return os::MakeReadOnly(path);
    return absl::FailedPreconditionError("the plugin has a mount namespace of its own");
  };
  return Begin(executor_, OnOwnThread(path, make));
}

async::Future<absl::Status> PluginHost::ShutDownFileSystem(const std::string& path) {
  const auto shut_down = [process = process_, path] {
    if (process->Entry().empty()) return absl::UnavailableError("the plugin cannot be seen");
    return os::ShutDownFileSystem(process->Reach(path));
  };
  return Begin(executor_, OnOwnThread(path, shut_down));
}

async::Future<absl::Status> PluginHost::MakeVolatileLink(const std::string& link,
                                                         const std::string& target) {
  const auto make = [process = process_, link, target] {
    if (process->Entry() == "self") return os::MakeVolatileLink(link, target);
    return absl::FailedPreconditionError("the plugin has a mount namespace of its own");
  };
  return Begin(executor_, OnOwnThread(link, make));
}

async::Future<absl::Status> PluginHost::RemoveVolatileLink(const std::string& link,
                                                           const std::string& target) {
  const auto remove = [link, target] { return os::RemoveVolatileLink(link, target); };
  return Begin(executor_, OnOwnThread(link, remove));
}

async::Future<absl::Status> PluginHost::FindLink(const std::string& link) {
  const auto find = [link] {
    char unused = 0;
    return readlink(link.c_str(), &unused, 1) > 0 ? absl::OkStatus() : absl::NotFoundError(link);
  };
  return Begin(executor_, OnOwnThread(link, find));
}

async::Future<absl::Status> PluginHost::SetRoot(const std::string& path,
                                                const csi::RootAccess& access) {
  const auto set = [process = process_, path, access]() -> absl::Status {
    if (process->Entry().empty()) {
      ASSIGN_OR_RETURN(const core::MountTable ours, os::ReadMounts());
      if (!core::IsMounted(ours, path)) {
        return absl::FailedPreconditionError("the plugin's mount cannot be seen from the shim");
      }
    }
    return SetAccessOf(process->Reach(path), access);
  };
  return Begin(executor_, OnOwnThread(path, set));
}

// A path may lead into a dead mount, where a thread stays for good. That must hold up no other.
async::Task<absl::Status> PluginHost::OnOwnThread(std::string path,
                                                  std::function<absl::Status()> work) {
  const async::Future<absl::Status> done;
  const absl::Time deadline = executor_.Now() + kFolderTimeout;
  while (threads_ >= kMaxFolderThreads && executor_.Now() < deadline) {
    co_await async::Sleep(absl::Milliseconds(5));
  }
  if (threads_ >= kMaxFolderThreads) {
    co_return absl::UnavailableError(absl::StrCat(threads_, " other folders do not respond"));
  }
  ++threads_;
  StartThread(std::move(work), [this, done](const absl::Status& status) {
    --threads_;
    done.Resolve(status);
  });
  co_return co_await AnswerOf(path, done);
}

void PluginHost::StartThread(std::function<absl::Status()> work,
                             const std::function<void(absl::Status)>& on_end) {
  try {
    std::thread([mailbox = mailbox_, on_end, work = std::move(work)] {
      mailbox->Post([on_end, status = work()] { on_end(status); });
    }).detach();
  } catch (const std::system_error& error) {
    on_end(absl::UnavailableError(absl::StrCat("cannot start a thread: ", error.what())));
  }
}

}  // namespace shim::serve
