#include "engines/nomad/node/unmount.h"

#include <absl/strings/str_cat.h>

#include "core/rules/stage.h"
#include "engines/nomad/node/mount_users.h"
#include "engines/nomad/state/view.h"

namespace shim::nomad {
namespace {

using core::Level;

constexpr absl::Duration kNomadsOwnTry = absl::Seconds(10);
// An allocation that the servers have given up runs on until its client hears of that and has
// stopped it.
constexpr absl::Duration kTimeToHear = absl::Minutes(10);

}  // namespace

// A plugin that keeps records, such as hostpath, refuses the unstage until it has had the
// unpublish.
async::Task<> Unmounter::UnpublishLostMounts() {
  co_await core_.ledger.opened();
  const absl::Time asked = link_.Now();
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  const core::Reason why("ended", "its mount has gone while the shim did not run");
  for (const auto& [path, volume_id] : PublishesIn(core_.ledger)) {
    const core::Step* publish = core_.ledger.Find(volume_id, Level::kPublished, path);
    if (table && publish->uncertain() && publish->may_land_until <= link_.Now() &&
        !core::IsMounted(*table, path) && core_.operations.IsIdle(volume_id) &&
        link_.tracer.Permits(link_.policy.repairs.unstage, volume_id, why)) {
      link_.Spawn(Unmount(volume_id, path, why, asked));
    }
  }
}

async::Task<absl::Status> Unmounter::Pass(bool at_once) {
  if (!core_.ledger.IsKept()) co_return absl::OkStatus();
  const absl::Time asked = link_.Now();
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  const std::map<std::string, std::string> publishes = PublishesIn(core_.ledger);
  std::vector<std::string> unknown;
  for (const core::Mount& mount : table ? *table : core::MountTable()) {
    if (ParseTargetPath(mount.path) && !publishes.contains(mount.path))
      unknown.push_back(mount.path);
  }
  std::map<std::string, Suspect> before = std::exchange(suspects_, {});
  adopted_ = adopted_ || unknown.empty();
  if (publishes.empty() && unknown.empty()) co_return absl::OkStatus();

  const auto listed = co_await link_.api.AllocationsOn(link_.own_node_id);
  if (!listed.ok()) {
    suspects_ = std::move(before);
    co_return listed.status();
  }
  Allocations allocations;
  for (const Allocation& allocation : *listed) allocations[allocation.id] = allocation;
  for (const auto& [path, volume_id] : publishes) {
    const std::string id = ParseTargetPath(path)->allocation;
    const auto found = allocations.find(id);
    if (found != allocations.end() && !found->second.ended) continue;
    Suspect suspect = before.contains(path) ? before.at(path) : Suspect{asked};
    if (found != allocations.end()) suspect.by_client = found->second.state != "lost";
    if (!suspect.by_client && !co_await IsWrittenOff(volume_id)) continue;
    suspects_[path] = suspect;
    const absl::Duration grace = at_once ? absl::ZeroDuration() : kNomadsOwnTry;
    if (asked - suspect.since < (suspect.by_client ? grace : kTimeToHear)) continue;
    const core::Reason why(
        "ended", Mention(found == allocations.end() ? Allocation{.id = id} : found->second) +
                     " has ended, and Nomad has not unmounted its volume");
    if (link_.tracer.Permits(link_.policy.repairs.unstage, volume_id, why) &&
        unmounting_.insert(path).second) {
      link_.Spawn(Unmount(volume_id, path, why, asked));
    }
  }
  if (unknown.empty()) co_return absl::OkStatus();
  co_return co_await Adopt(unknown, *table, allocations, asked);
}

// Nomad also leaves out the allocations of a namespace that the token may not read.
async::Task<bool> Unmounter::IsWrittenOff(std::string volume_id) {
  const auto node =
      co_await link_.api.ReadNode(link_.own_node_id, link_.deployment.plugin, Block());
  if (!node.ok() || node->value_or(Node()).status != Node::Status::kReady) co_return false;
  const auto list = co_await link_.api.Volumes(link_.deployment.plugin, volume_id, Block());
  co_return list.ok() && !list->volumes.empty();
}

async::Task<absl::Status> Unmounter::Adopt(std::vector<std::string> paths,
                                           const core::MountTable& table,
                                           const Allocations& allocations, absl::Time asked) {
  const auto list = co_await link_.api.Volumes(link_.deployment.plugin, "", Block());
  if (!list.ok()) co_return list.status();
  for (const std::string& path : paths) {
    const TargetPath target = *ParseTargetPath(path);
    const auto user = allocations.find(target.allocation);
    if (user == allocations.end()) continue;
    const VolumeName name = {user->second.job.space, target.volume};
    const auto volume = std::ranges::find(list->volumes, name, &Volume::name);
    if (volume == list->volumes.end()) continue;
    const std::string& id = volume->csi_id;
    if (!core_.operations.IsIdle(id) || !core_.history.QuietSince(id, path, asked)) continue;
    core::Step publish = {.level = Level::kPublished, .place = path, .since = asked};
    // Later versions of Nomad have the namespace in the staging path.
    for (const std::string& space : {name.space + "/", std::string()}) {
      const std::string nomads =
          absl::StrCat(target.base, "/staging/", space, name.id, "/", target.mode);
      const std::string stage = node_calls_.PathFor(id, nomads, &table);
      if (!publish.staging_path.empty() || !core::IsMounted(table, stage)) continue;
      publish.staging_path = stage;
      if (core_.ledger.Find(id, Level::kStaged, stage) == nullptr)
        core_.ledger.Put(id, {.level = Level::kStaged, .place = stage, .since = asked});
    }
    core_.ledger.Put(id, std::move(publish));
  }
  adopted_ = true;
  co_return absl::OkStatus();
}

async::Task<> Unmounter::Unmount(std::string volume_id, std::string path, core::Reason why,
                                 absl::Time asked) {
  const core::Request unpublish = core::UnpublishRequest(volume_id, path);
  core::Operation operation(core_.operations, unpublish, core::Origin::kShim);
  co_await operation.Wait();
  const core::Step* publish = core_.ledger.Find(volume_id, Level::kPublished, path);
  if (publish != nullptr && core_.history.QuietSince(volume_id, path, asked)) {
    const std::string stage = publish->staging_path;
    if (core_.ledger.Find(volume_id, Level::kStaged, stage) != nullptr)
      core_.stages.OweUnstage(volume_id, stage);
    const core::Answer answer = co_await core_.caller.Send(operation, unpublish, why);
    if (answer.ok())
      co_await core_.stages.SendOwedUnstages(operation, volume_id, core::Grace::kNone);
  }
  unmounting_.erase(path);
}

}  // namespace shim::nomad
