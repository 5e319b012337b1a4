#include "harness/site.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <sys/mount.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "lib/os/system.h"
#include "lib/rpc/socket.h"
#include "proxy/sqlite/storage.h"
#include "proxy/trace/reader.h"
#include "proxy/trace/writer.h"

namespace shim::harness {
namespace {

// Before main, because only threads that start afterwards come along.
const bool kOwnNamespace =
    unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;

std::vector<PluginCall> ReadCalls(const std::string& path, const std::string& method) {
  std::vector<PluginCall> calls;
  const std::vector<std::string> lines = absl::StrSplit(Contents(path), '\n');
  for (const std::string& text : lines) {
    const auto line = nlohmann::json::parse(text, nullptr, false);
    if (!line.is_object() || (!method.empty() && line.value("method", "") != method)) continue;
    calls.push_back({line.value("method", ""), line.value("node", ""), line.value("volume_id", ""),
                     line.value("node_id", ""), line.value("fs_type", ""),
                     line.value("mount_flags", 0), line.value("keys", Words()),
                     line.value("start", int64_t{0}), line.value("end", int64_t{0}),
                     line.value("code", ""), line.value("violation", "")});
  }
  return calls;
}

void AwaitSocket(Process& process, const std::string& socket) {
  Eventually([&] { return !process.Running() || rpc::ListenerOf(socket).has_value(); });
  ASSERT_TRUE(rpc::ListenerOf(socket).has_value()) << process.Errors();
}

}  // namespace

bool CanMount() { return kOwnNamespace; }
bool InCi() { return os::Environment()["CI"] == "true"; }

testing::Matcher<const Reply&> HasCode(Code code, const std::string& words) {
  return testing::AllOf(testing::Field("code", &Reply::code, code),
                        testing::Field("error", &Reply::error, testing::HasSubstr(words)));
}

// On a file system of its own, which takes all mounts below it along when it goes.
Site::Site() {
  if (CanMount()) mount("site", folder_.path().c_str(), "tmpfs", 0, "mode=0700");
  os::MakeFolders(storage).IgnoreError();
}

Site::~Site() {
  Faults("");
  fake.Stop();
  shim.reset();
  plugin.reset();
  if (CanMount()) umount2(folder_.path().c_str(), MNT_DETACH);
}

void Site::Write(const std::string& name, const std::string& text) const {
  EXPECT_EQ(os::ReplaceFile(Path(name), text), absl::OkStatus());
}

Words Site::SampleCommand(const Words& flags) const {
  const bool named = std::count(flags.begin(), flags.end(), "--node-id") > 0;
  return Shim({"sample-plugin", "--root", storage}) + flags +
         (named ? Words() : Words{"--node-id", "n1"}) +
         (CanMount() ? Words() : Words{"--no-mounts"});
}

Words Site::ServeCommand(const Words& flags) const {
  const bool starts_plugin = std::count(flags.begin(), flags.end(), "--") > 0;
  return Shim({"serve", "--listen", socket, "--state-dir", state}) +
         (starts_plugin ? Words() : Words{"--upstream", upstream}) + flags;
}

void Site::StartPlugin(const Words& flags) {
  plugin.emplace(SampleCommand(flags), Variables{{"CSI_ENDPOINT", upstream}});
  AwaitSocket(*plugin, upstream);
}

void Site::StartShim(const Words& flags, const Variables& variables) {
  shim_command_ = ServeCommand(flags);
  shim_variables_ = variables;
  LaunchShim();
}

void Site::CrashAndRestart() {
  shim->Stop(SIGKILL);
  LaunchShim();
}

void Site::LaunchShim() {
  shim.emplace(shim_command_, shim_variables_);
  AwaitSocket(*shim, socket);
  // The engine's old connection has to be seen broken before a call is sure to take a new one.
  Eventually([this] {
    return !shim->Running() || engine.Call("GetPluginInfo").code != Code::kUnavailable;
  });
}

std::vector<PluginCall> Site::Started(const std::string& method) const {
  return ReadCalls(storage + "/started.jsonl", method);
}

std::vector<PluginCall> Site::Ended(const std::string& method) const {
  return ReadCalls(storage + "/calls.jsonl", method);
}

Words Site::MethodsEnded() const {
  Words methods;
  for (const PluginCall& call : Ended()) methods.push_back(call.method);
  return methods;
}

Words Site::Violations() const {
  Words violations;
  for (const PluginCall& call : Ended()) {
    if (!call.violation.empty()) violations.push_back(call.method + ": " + call.violation);
  }
  return violations;
}

std::string Site::PluginState(const std::string& id) const {
  const auto volume =
      nlohmann::json::parse(Contents(storage + "/state/volumes/" + id + ".json"), nullptr, false);
  if (!volume.is_object()) return "deleted";
  const auto holds = [&](const char* key) { return volume.contains(key) && !volume[key].empty(); };
  if (holds("publishes")) return "published";
  if (holds("stages")) return "staged";
  return holds("attachments") ? "attached" : "created";
}

std::string Site::LedgerState(const std::string& id) const {
  const core::Records records = sqlite::Read(state).value_or(core::Records());
  for (const core::Volume& volume : records.volumes) {
    if (volume.id != id) continue;
    return core::Name(core::LevelOf(volume)) + (core::IsUncertain(volume) ? "?" : "");
  }
  return "unknown";
}

std::vector<core::Event> Site::Trace() const {
  std::vector<core::Event> events;
  trace::Reader reader(trace::DefaultPath(state));
  while (const auto entry = reader.Next()) events.push_back(entry->event);
  return events;
}

int Site::CountEvents(const std::string& event, const std::string& method) const {
  int count = 0;
  for (const core::Event& one : Trace()) {
    if (one.event == event && (method.empty() || one.method == method)) ++count;
  }
  return count;
}

bool Site::Traces(const std::string& words) const {
  return Eventually([&] { return absl::StrContains(Contents(trace::DefaultPath(state)), words); });
}

}  // namespace shim::harness
