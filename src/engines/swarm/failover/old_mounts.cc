#include "engines/swarm/failover/old_mounts.h"

#include "core/failover/old_mount.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {

void OldMounts::Reconcile(const Requests& requests) {
  core::Ledger& ledger = core_.ledger;
  for (const std::string& record : kOldRecords.Keys(ledger)) {
    if (!requests.old_records.contains(record) &&
        ledger.Find(kOldRecords.Get(ledger, record)->csi_id) == nullptr) {
      kOldRecords.Erase(ledger, record);
    }
  }
  for (const auto& [record, csi_id] : requests.old_records) {
    if (!kOldRecords.Has(ledger, record)) kOldRecords.Set(ledger, record, {csi_id});
    if (!kOldRecords.Get(ledger, record)->dropped && dropping_.insert(record).second)
      core_.executor.Spawn(Drop(record, csi_id));
  }
}

// The leader goes on asking, so whatever fails is tried again after the next poll.
async::Task<> OldMounts::Drop(std::string record, std::string csi_id) {
  if (shut_down_.insert(record).second)
    co_await core::DiscardCachedWrites(core_, csi_id, PathsOf(record, csi_id));
  absl::Status unused = co_await KillUsers(record, csi_id);
  if (unused.ok()) {
    const core::Request unpublish = core::UnpublishRequest(csi_id, kPublishedFolder + record);
    core::Operation operation(core_.operations, unpublish, core::Origin::kShim);
    co_await operation.Wait();
    const core::Reason why("failover", "it was taken from this node");
    const core::Answer answer = co_await calls_.Unpublish(operation, unpublish, why);
    if (answer.ok() && PathsOf(record, csi_id).empty()) {
      kOldRecords.Set(core_.ledger, record, {csi_id, /*dropped=*/true});
      shut_down_.erase(record);
    }
  } else {
    core_.tracer.Kept(csi_id, {"failover", "its old mount stays: " + base::Why(unused)});
  }
  dropping_.erase(record);
}

// Swarm stops them too, but leaves them the time to write.
async::Task<absl::Status> OldMounts::KillUsers(std::string record, std::string csi_id) const {
  const auto containers = co_await guard_.api->Containers("");
  if (!containers.ok()) co_return containers.status();
  for (const Container& container : *containers) {
    if (!container.started || !Uses(core_.ledger, container, record)) continue;
    const absl::Status killed = co_await guard_.api->Kill(container.id);
    core_.tracer.Repaired(
        csi_id, {"failover", "killing the container " + container.name + ", which has lost it"},
        killed);
  }
  co_return co_await guard_.CheckUnused(record);
}

std::set<std::string> OldMounts::PathsOf(const std::string& record,
                                         const std::string& csi_id) const {
  std::set<std::string> paths;
  for (const core::Level level : {core::Level::kStaged, core::Level::kPublished}) {
    for (const core::Step& step : core_.ledger.Steps(csi_id, level)) {
      if (VolumeAt(step.place) == record) paths.insert(step.place);
    }
  }
  return paths;
}

}  // namespace shim::swarm
