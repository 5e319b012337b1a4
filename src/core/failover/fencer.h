#pragma once

#include "core/calls/plugin_caller.h"
#include "core/model/failover.h"

namespace shim::core {

// Gets a failover its proof, and detaches the volume. The engine's rules do what comes before and
// after.
class Fencer {
 public:
  struct Setting {
    std::string driver;
    bool detaches = true;
    std::set<std::string> live_nodes;  // The CSI IDs of those that are up.
    std::vector<Failover> others;      // All that are stored.
    // Asks the engine afresh whether the node is still in that outage.
    std::function<async::Task<absl::Status>(const Failover&)> check;
    // Fails if another has changed it. So an attempt shows that this shim is with the quorum.
    std::function<async::Task<absl::Status>(Failover&)> store;
  };

  Fencer(const World& world, Ledger& ledger, OperationTable& operations, const Tracer& tracer,
         PluginCaller& caller)
      : world_(world), ledger_(ledger), operations_(operations), tracer_(tracer), caller_(caller) {}

  // Leaves the outcome in `failover`, for the engine's rules to store. An error means that nothing
  // was tried.
  async::Task<absl::Status> Attempt(Failover& failover, Setting setting);

  // Another node may have the volume now.
  Failover Moved(Failover failover) const;
  void Trace(const Failover& moved) const;

 private:
  struct Asked {
    absl::Time time;
    async::Future<absl::Status> answer;
  };

  async::Task<absl::Status> SwitchOff(Failover& failover, const Setting& setting);
  async::Task<absl::Status> Detach(const Failover& failover);
  async::Task<absl::Status> CheckShutOut(const Failover& failover, const Setting& setting);

  const World world_;
  Ledger& ledger_;
  OperationTable& operations_;
  const Tracer& tracer_;
  PluginCaller& caller_;
  std::map<std::string, std::pair<int64_t, Asked>> asked_;  // By node, with its outage.
};

}  // namespace shim::core
