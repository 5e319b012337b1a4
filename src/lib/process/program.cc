#include "lib/process/program.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::process {
namespace {

constexpr const char* kUsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

int WhyNotExecutable(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || access(path.c_str(), X_OK) != 0) return errno;
  return S_ISDIR(file.st_mode) ? EISDIR : 0;
}

bool IsOfName(char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-'; }

void MoveIn(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at)) {
    const char next = text.c_str()[at + from.size()];
    const bool after_letter_flag = at == 2 && text[0] == '-';  // As in -e/csi/csi.sock.
    if ((at > 0 && IsOfName(text[at - 1]) && !after_letter_flag) || IsOfName(next) || next == '/') {
      ++at;
      continue;
    }
    text.replace(at, from.size(), to);
    at += to.size();
  }
}

// All other mounts go on propagating, since the plugin's own must reach the host.
bool BindPrivately(const std::string& folder, const std::string& place) {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, place.c_str(), nullptr, MS_PRIVATE, nullptr) == 0 &&
         mount(folder.c_str(), place.c_str(), nullptr, MS_BIND, nullptr) == 0;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<std::string> FindExecutable(const Program& program) {
  const std::string& name = program.words.front();
  const std::string failure = "cannot start the plugin " + name;
  if (name.find('/') != std::string::npos) {
    const int error = WhyNotExecutable(name);
    if (error != 0) return os::Error(failure, error);
    return name;
  }
  const auto set = program.environment.find("PATH");
  const std::string folders = set == program.environment.end() ? kUsualPath : set->second;
  for (const absl::string_view folder : absl::StrSplit(folders, ':')) {
    std::string path = absl::StrCat(folder.empty() ? "." : folder, "/", name);
    if (WhyNotExecutable(path) == 0) return path;
  }
  return absl::NotFoundError(failure + ": not found in PATH");
}

void MovePath(Program& program, const std::string& from, const std::string& to) {
  for (std::string& word : program.words) MoveIn(word, from, to);
  for (auto& [name, value] : program.environment) MoveIn(value, from, to);
}

pid_t ForkBound() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  return 0;
}

absl::StatusOr<pid_t> Start(const Program& program, int input, int output) {
  ASSIGN_OR_RETURN(const std::string path, FindExecutable(program));
  std::vector<std::string> words = program.words;
  std::vector<std::string> variables;
  variables.reserve(program.environment.size());
  for (const auto& [name, value] : program.environment) {
    variables.push_back(absl::StrCat(name, "=", value));
  }
  const std::vector<char*> argv = Pointers(words);
  const std::vector<char*> envp = Pointers(variables);

  const std::string failure = "cannot start the plugin " + words.front();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return os::Error(failure);
  const os::Descriptor report(ends[0]);
  os::Descriptor reporter(ends[1]);
  const pid_t child = ForkBound();
  if (child < 0) return os::Error(failure);
  if (child == 0) {
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    // Or Ctrl-C would reach it before the calls in flight have finished.
    if (isatty(STDIN_FILENO) != 0) setpgid(0, 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    const auto& bind = program.bind_mount;
    if (!bind || BindPrivately(bind->first, bind->second))
      execve(path.c_str(), argv.data(), envp.data());
    const int error = errno;
    _exit(write(reporter.get(), &error, sizeof error) > 0 ? 126 : 127);
  }
  reporter.Close();
  int error = 0;
  if (read(report.get(), &error, sizeof error) <= 0) return child;
  waitpid(child, nullptr, 0);
  if (error == ENOENT) return absl::NotFoundError(failure + ": its interpreter is missing");
  if (error != ENOEXEC) return os::Error(failure, error);
  return absl::FailedPreconditionError(failure +
                                       ": it is for another processor, or a script without #!");
}

absl::StatusOr<Output> Run(const Program& program, const std::string& input) {
  const os::Descriptor in(memfd_create("input", MFD_CLOEXEC));
  const os::Descriptor out(memfd_create("output", MFD_CLOEXEC));
  RETURN_IF_ERROR(os::WriteAll(in.get(), input, "a program's input"));
  lseek(in.get(), 0, SEEK_SET);
  ASSIGN_OR_RETURN(const pid_t child, Start(program, in.get(), out.get()));
  int status = 0;
  waitpid(child, &status, 0);
  ASSIGN_OR_RETURN(std::string text,
                   os::ReadFile(absl::StrCat("/proc/self/fd/", out.get()), 1 << 20));
  return Output{status == 0, std::move(text)};
}

}  // namespace shim::process
