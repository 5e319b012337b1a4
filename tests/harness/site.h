#pragma once

#include <gmock/gmock.h>

#include "core/ports/trace.h"
#include "harness/caller.h"
#include "harness/fake_plugin.h"
#include "lib/os/file.h"

// For a test that needs real mounts. Under CI=true, that it cannot run is a failure.
#define NEEDS_MOUNTS()                                                     \
  if (!::shim::harness::CanMount()) {                                      \
    ASSERT_FALSE(::shim::harness::InCi()) << "this test needs root";       \
    GTEST_SKIP() << "this test needs root, to mount in its own namespace"; \
  }

#define EXPECT_OK(reply) EXPECT_THAT(reply, ::shim::harness::HasCode(::absl::StatusCode::kOk))
#define ASSERT_OK(reply) ASSERT_THAT(reply, ::shim::harness::HasCode(::absl::StatusCode::kOk))

namespace shim::harness {

// A program that uses Site has a mount namespace of its own if it may, so no mount outlives it.
bool CanMount();
bool InCi();

testing::Matcher<const Reply&> HasCode(Code code, const std::string& words = "");

// A line of the sample plugin's log of calls.
struct PluginCall {
  std::string method;
  std::string node;  // The plugin's own.
  std::string volume_id;
  std::string node_id;
  std::string fs_type;
  int mount_flags = 0;
  std::vector<std::string> keys;
  int64_t start = 0;
  int64_t end = 0;
  std::string code;
  std::string violation;
};

// A folder with one plugin, one shim in front of it, and an engine to call that.
class Site : public testing::Test {
 protected:
  Site();
  ~Site() override;

  std::string Path(const std::string& name) const { return folder_ / name; }
  void Write(const std::string& name, const std::string& text) const;

  // Both return once it answers. `flags` may end in "--" and a plugin's command, and the shim is
  // then given no upstream.
  void StartPlugin(const Words& flags = {});
  void StartShim(const Words& flags = {}, const Variables& variables = {});
  Words SampleCommand(const Words& flags = {}) const;
  Words ServeCommand(const Words& flags = {}) const;
  // As kill -9, and then the same command again.
  void CrashAndRestart();

  // The sample plugin's rules, as in docs/internals/sample-plugin.md.
  void Faults(const std::string& rules) const { Write("storage/faults", rules); }
  // The calls that have reached it, and those that have ended; of one method if that is given.
  std::vector<PluginCall> Started(const std::string& method = "") const;
  std::vector<PluginCall> Ended(const std::string& method = "") const;
  Words MethodsEnded() const;
  Words Violations() const;
  Words StoredVolumes() const { return os::List(storage + "/volumes"); }
  // The furthest step that it holds, in the shim's words, or "deleted".
  std::string PluginState(const std::string& id) const;

  // The same by the ledger, with "?" behind it if it is uncertain, or "unknown".
  std::string LedgerState(const std::string& id) const;
  std::vector<core::Event> Trace() const;
  int CountEvents(const std::string& event, const std::string& method = "") const;
  // Waits until the trace holds these words.
  bool Traces(const std::string& words) const;

 private:
  void LaunchShim();

  os::TemporaryFolder folder_ = os::TemporaryFolder::Make().value();
  Words shim_command_;
  Variables shim_variables_;

 protected:
  const std::string socket = Path("csi.sock");
  const std::string upstream = Path("plugin.sock");
  const std::string state = Path("state");
  const std::string storage = Path("storage");
  const Caller engine{socket, Path("data")};
  const Caller direct{upstream, Path("data")};  // Past the shim.
  FakePlugin fake{upstream};                    // In the sample plugin's place, once it listens.
  std::optional<Process> plugin;
  std::optional<Process> shim;
};

}  // namespace shim::harness
