#include "bench/rig.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <thread>

#include "lib/rpc/socket.h"
#include "proxy/csi/fields.h"

namespace shim::bench {
namespace {

using harness::Words;
using harness::operator+;  // NOLINT(misc-unused-using-decls)

[[noreturn]] void GiveUp(const std::string& why) {
  std::cerr << "bench: " << why << "\n";
  std::_Exit(1);
}

}  // namespace

std::string NameOf(Step step) {
  using core::Method;
  constexpr std::array kMethods = {Method::kCreate,  Method::kAttach,    Method::kStage,
                                   Method::kPublish, Method::kUnpublish, Method::kUnstage,
                                   Method::kDetach,  Method::kDelete};
  return core::Name(kMethods.at(step));
}

void Call(const rpc::Client& client, rpc::Request request) {
  const rpc::Response response = client.Call(std::move(request));
  if (!response.ok()) GiveUp("a call failed: " + response.status.message);
}

Rig::Rig(const std::string& parent) : folder_(os::TemporaryFolder::Make(parent).value()) {
  Start(PluginCommand() + Words{plugin_}, plugin_);
}

Words Rig::PluginCommand() const {
  return {std::filesystem::canonical("/proc/self/exe"), "plugin"};
}

Words Rig::ShimCommand(const std::string& name) const {
  return harness::Shim({"serve", "--listen", Path(name + ".sock"), "--state-dir", Path(name)});
}

harness::Process& Rig::Start(const Words& command, const std::string& socket) {
  harness::Process& process = processes_.emplace_front(command);
  harness::Eventually([&] { return !process.Running() || rpc::ListenerOf(socket).has_value(); });
  if (!rpc::ListenerOf(socket).has_value())
    GiveUp(command.front() + " did not start: " + process.Errors());
  return process;
}

harness::Process& Rig::StartShim(const std::string& name, const Words& flags) {
  return Start(ShimCommand(name) + Words{"--upstream", plugin_} + flags, Path(name + ".sock"));
}

rpc::Request Rig::Request(Step step, int volume, const std::string& node) const {
  const csi::MethodFacts& method = csi::MethodCalled(NameOf(step));
  const std::unique_ptr<csi::Message> message(method.request->New());
  // Scattered, as real IDs are over the ledger's pages.
  const std::string id = absl::StrFormat("volume-%08x-%09d", volume * 2654435761U, volume);
  csi::SetText(*message, {"volume_id", "name"}, id);
  csi::SetText(*message, {"node_id"}, node);
  csi::SetText(*message, {"staging_target_path"}, Path("staged/" + id));
  csi::SetText(*message, {"target_path"}, Path("published/" + id));
  csi::v1::VolumeCapability capability;
  capability.mutable_mount();
  capability.mutable_access_mode()->set_mode(
      csi::v1::VolumeCapability::AccessMode::SINGLE_NODE_WRITER);
  csi::AddCapability(*message, capability);
  return {.method = method.path, .body = message->SerializeAsString(), .timeout = absl::Minutes(1)};
}

void Samples::Time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  micros_.push_back(took.count());
}

double Samples::Micros(double percentile) const {
  std::vector<double> sorted = micros_;
  std::sort(sorted.begin(), sorted.end());
  return sorted.at(static_cast<size_t>(static_cast<double>(sorted.size()) * percentile / 100));
}

void InParallel(int threads, int count, const std::function<void(int)>& work) {
  std::atomic<int> next = 0;
  std::vector<std::jthread> running(threads);
  for (std::jthread& thread : running) {
    thread = std::jthread([&] {
      for (int i = next++; i < count; i = next++) work(i);
    });
  }
}

double ResidentMegabytes(pid_t pid) {
  return static_cast<double>(harness::StatusNumber(pid, "VmRSS")) * 1024 / 1e6;
}

void PrintRow(const std::string& work, const std::string& measured, const std::string& target,
              bool met) {
  std::cout << absl::StrFormat("| %s | %s | %s | %s |\n", work, measured, target,
                               met ? "yes" : "NO")
            << std::flush;
}

}  // namespace shim::bench
