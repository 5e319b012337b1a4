#pragma once

#include "core/calls/history.h"
#include "core/calls/operation.h"
#include "core/calls/tracer.h"
#include "core/model/notice.h"
#include "core/model/usage.h"

namespace shim::core {

// Checks each published volume now and then, and remembers how full it is and what is wrong with
// it. It repairs nothing.
class MountMonitor {
 public:
  MountMonitor(const World& world, const Policy& policy, const Ledger& ledger,
               const OperationTable& operations, const CallHistory& history, const Tracer& tracer);

  std::vector<SickMount> SickMountsOf(const std::string& volume_id) const;
  bool HasLostMount() const;
  // Nothing if it is not published here.
  std::optional<Usage> UsageOf(const std::string& volume_id) const;
  // Asks for each volume's usage now, and does not wait for one that is slow.
  async::Task<> Measure();

 private:
  struct Health {
    bool checking = false;
    bool was_mounted = false;  // Some plugins publish without a mount.
    absl::Time checked;
    std::optional<SickMount> sick;
  };

  struct Measurement {
    async::Future<VolumeStats> asked;
    std::optional<Usage> last;
  };

  async::Task<> Run();
  // A call that is still under way for that volume is joined.
  async::Future<VolumeStats> Stats(const std::string& volume_id, const Step& publish);
  async::Task<> AskStats(std::string volume_id, Step publish, async::Future<VolumeStats> stats);
  async::Task<> Check(std::string volume_id, Step publish, bool mounted, absl::Time asked);
  async::Task<std::optional<SickMount>> Diagnose(std::string volume_id, Step publish, bool gone);

  const World world_;
  const Policy& policy_;
  const Ledger& ledger_;
  const OperationTable& operations_;
  const CallHistory& history_;
  const Tracer& tracer_;
  std::map<std::string, Health> health_;             // By path.
  std::map<std::string, Measurement> measurements_;  // By volume.
};

}  // namespace shim::core
