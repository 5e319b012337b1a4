#include "harness/process.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "lib/os/file.h"
#include "lib/os/system.h"
#include "lib/process/program.h"

namespace shim::harness {
namespace {

os::Descriptor MemoryFile() {
  os::Descriptor file(memfd_create("output", MFD_CLOEXEC));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string ContentsOf(const os::Descriptor& file) {
  return Contents(absl::StrCat("/proc/self/fd/", file.get()));
}

std::vector<char*> NullEnded(Words& words) {
  std::vector<char*> list(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) list[i] = words[i].data();
  return list;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition, absl::Duration limit) {
  const absl::Time deadline = absl::Now() + limit;
  while (!condition()) {
    if (absl::Now() >= deadline) return false;
    absl::SleepFor(absl::Milliseconds(3));
  }
  return true;
}

Words Shim(const Words& arguments) {
  const char* other = std::getenv("CSI_SHIM_UNDER_TEST");
  return Words{other != nullptr ? other : SHIM_BINARY} + arguments;
}

Words operator+(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Process::Process(const Words& words, Variables variables)
    : out_(MemoryFile()), errors_(MemoryFile()) {
  variables.emplace("CSI_SHIM_DOCKER_HOST", "none");
  for (const auto& [name, value] : os::Environment()) {
    if (name == "PATH" || name.ends_with("SAN_OPTIONS")) variables.emplace(name, value);
  }
  const std::string program = process::FindExecutable({words, variables}).value_or(words.front());
  Words arguments = words;
  Words settings;
  for (const auto& [name, value] : variables) settings.push_back(absl::StrCat(name, "=", value));
  const std::vector<char*> argv = NullEnded(arguments);
  const std::vector<char*> envp = NullEnded(settings);

  pid_ = process::ForkBound();
  if (pid_ < 0) std::abort();
  if (pid_ > 0) return;
  // Under nohup or in the background some are ignored, and a shell could not even trap those.
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(out_.get(), STDOUT_FILENO);
  dup2(errors_.get(), STDERR_FILENO);
  execve(program.c_str(), argv.data(), envp.data());
  _exit(127);
}

Process::~Process() {
  if (Stop(SIGTERM) < 0) {
    ADD_FAILURE() << "it did not end on SIGTERM";
    Stop(SIGKILL);
  }
  const std::string errors = Errors();
  if (absl::StrContains(errors, "Sanitizer") || absl::StrContains(errors, "runtime error:")) {
    ADD_FAILURE() << "a sanitizer found a fault";
  }
  if (testing::Test::HasFailure() && !errors.empty()) {
    std::cerr << "Process " << pid_ << " said:\n" << errors.substr(0, 20000);
  }
}

std::vector<pid_t> Process::Children() const { return ChildrenOf(pid_); }

bool Process::Running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return !status_;
}

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

int Process::Wait(absl::Duration limit) {
  Eventually([this] { return !Running(); }, limit);
  return status_.value_or(-1);
}

int Process::Stop(int signal) {
  Signal(signal);
  return Wait();
}

std::string Process::Out() const { return ContentsOf(out_); }
std::string Process::Errors() const { return ContentsOf(errors_); }

Outcome RunToEnd(const Words& words, const Variables& variables) {
  Process process(words, variables);
  const int status = process.Wait();
  return {status, process.Out(), process.Errors()};
}

bool IsAlive(pid_t pid) {
  const std::string status = Contents(absl::StrCat("/proc/", pid, "/status"));
  return !status.empty() && !absl::StrContains(status, "State:\tZ");
}

std::vector<pid_t> ChildrenOf(pid_t pid) {
  std::vector<pid_t> children;
  std::istringstream list(Contents(absl::StrCat("/proc/", pid, "/task/", pid, "/children")));
  for (pid_t child = 0; list >> child;) children.push_back(child);
  return children;
}

int64_t StatusNumber(pid_t pid, const std::string& key) {
  const std::string status = Contents(absl::StrCat("/proc/", pid, "/status"));
  const size_t at = status.find("\n" + key + ":");
  return at == std::string::npos ? -1 : std::stoll(status.substr(at + key.size() + 2));
}

std::string Contents(const std::string& path) { return os::ReadFile(path, 1 << 30).value_or(""); }

}  // namespace shim::harness
