#pragma once

#include "core/calls/plugin_caller.h"
#include "core/ports/plugin.h"

namespace shim::core {

// Refuses a create that would give two volumes one disk, or one folder.
class SharedDiskGuard {
 public:
  SharedDiskGuard(Plugin& plugin, const Policy& policy, Ledger& ledger, const Tracer& tracer,
                  PluginCaller& caller, const std::unique_ptr<Engine>& engine)
      : plugin_(plugin),
        policy_(policy),
        ledger_(ledger),
        tracer_(tracer),
        caller_(caller),
        engine_(engine) {}

  // Gives a refusal, or else keeps a copy's folder for it until ReleaseFolder.
  async::Task<std::optional<Answer>> ReserveFolder(const Request& request);
  void ReleaseFolder(const std::string& name) { copying_.erase(name); }

  async::Task<Answer> SendUnlessNameTaken(Operation& operation, const Request& request);
  async::Task<Answer> RefuseIfShared(const Request& request, Answer answer);

 private:
  Answer Refuse(const Request& request, Code code, const std::string& why) const;
  Answer CannotCheck(const Request& request, const char* what, const absl::Status& error) const;

  Plugin& plugin_;
  const Policy& policy_;
  Ledger& ledger_;
  const Tracer& tracer_;
  PluginCaller& caller_;
  const std::unique_ptr<Engine>& engine_;
  std::map<std::string, Context> copying_;  // By name: the options of the copies under way.
  // By names-are-shared: the storage's disks before a create of that name whose outcome is open.
  std::map<std::string, StoredVolumes> older_disks_;
};

}  // namespace shim::core
