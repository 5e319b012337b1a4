#pragma once

#include "core/calls/history.h"
#include "core/calls/operation.h"
#include "core/calls/tracer.h"
#include "core/model/report.h"

namespace shim::core {

// Checks each published volume now and then, and remembers what is wrong with it. It repairs
// nothing, because only a new container gets a new mount.
class MountMonitor {
 public:
  MountMonitor(const World& world, const Policy& policy, const Ledger& ledger,
               const OperationTable& operations, const CallHistory& history, const Tracer& tracer);

  std::vector<SickMount> SickMountsOf(const std::string& volume_id) const;

 private:
  struct Health {
    bool checking = false;
    bool was_mounted = false;  // Some plugins publish without a mount.
    absl::Time checked;
    std::optional<SickMount> sick;
  };

  async::Task<> Run();
  async::Task<> Check(std::string volume_id, Step publish, bool mounted, absl::Time asked);
  async::Task<std::optional<SickMount>> Diagnose(std::string volume_id, Step publish, bool gone);

  const World world_;
  const Policy& policy_;
  const Ledger& ledger_;
  const OperationTable& operations_;
  const CallHistory& history_;
  const Tracer& tracer_;
  std::map<std::string, Health> health_;  // By path.
};

}  // namespace shim::core
