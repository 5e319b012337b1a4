#include "engines/swarm/disks/node_expansion.h"

#include "core/reconcile/mount_monitor.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

NodeExpansion::NodeExpansion(const core::Services& core, async::Signal& changed)
    : core_(core), changed_(changed), scheduler_(core.executor, kPacing) {}

void NodeExpansion::Reconcile(const std::map<std::string, Growth>& sizes) {
  std::erase_if(grown_, [this](const auto& entry) {
    return core_.ledger.Steps(entry.first, core::Level::kPublished).empty();
  });
  scheduler_.BeginPass(core_.ledger.Now());
  for (const auto& [csi_id, growth] : sizes) {
    if (GrownTo(csi_id) >= growth.size ||
        core_.ledger.Steps(csi_id, core::Level::kPublished).empty() || !scheduler_.IsDue(csi_id)) {
      continue;
    }
    scheduler_.Start(csi_id, Grow(csi_id, growth), [this](const auto&) { changed_.Notify(); });
  }
  scheduler_.EndPass();
}

int64_t NodeExpansion::GrownTo(const std::string& csi_id) const {
  const auto grown = grown_.find(csi_id);
  return grown == grown_.end() ? 0 : grown->second;
}

core::Repair NodeExpansion::Grow(std::string csi_id, Growth growth) {
  core::Request request = {.method = core::Method::kNodeExpand,
                           .volume_id = csi_id,
                           .capacity = growth.size,
                           .block = growth.block};
  {
    core::Operation operation(core_.operations, request, core::Origin::kShim);
    co_await operation.Wait();
    // It may have been unpublished meanwhile.
    const std::vector<core::Step> publishes = core_.ledger.Steps(csi_id, core::Level::kPublished);
    if (publishes.empty()) co_return core::Outcome::kUnchanged;
    request.target_path = publishes.front().place;
    request.staging_path = publishes.front().staging_path;
    const core::Reason why("resize", "its disk has grown");
    const core::Answer answer = co_await core_.caller.Send(operation, request, why);
    if (!answer.ok()) co_return OutcomeOf(answer);
  }
  co_await core_.mounts.Measure();
  grown_[csi_id] = growth.size;
  co_return core::Outcome::kUnchanged;
}

}  // namespace shim::swarm
