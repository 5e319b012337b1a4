#include "engines/nomad/node/mount_records.h"

#include "core/failover/old_mount.h"
#include "core/ports/plugin.h"

namespace shim::nomad {

bool MountRecords::Has(const core::Request& mount) const {
  const auto record = written_.find(mount.volume_id);
  if (record == written_.end() || IsRevoked(mount.volume_id)) return false;
  const std::string path = core::PlaceOf(mount);
  return ParseTargetPath(path) ? record->second.users.contains(path)
                               : !record->second.read_only || IsReadOnly(path);
}

bool MountRecords::AreBehind() const { return Wanted() != written_; }

MountRecords::Records MountRecords::Wanted() const {
  Records wanted;
  for (const auto& [id, volume] : core_.ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level >= core::Level::kStaged) wanted[id].read_only &= IsReadOnly(step.place);
    }
  }
  const auto add = [&](const std::string& id, const std::string& path) {
    wanted[id].read_only &= IsReadOnly(path);
    if (ParseTargetPath(path)) wanted[id].users.insert(path);
  };
  for (const auto& [id, path] : mounting_) {
    if (!IsRevoked(id)) add(id, path);
  }
  for (const auto& [path, id] : users_.All()) add(id, path);
  for (const core::FailingCall& call : core_.history.Failures()) {
    if (core::IsNodeCall(call.method) && call.lasting && wanted.contains(call.volume_id))
      wanted[call.volume_id].error = call.error;
  }
  return wanted;
}

// Some jobs give all their nodes one CSI ID, so a record under this node's may be another's.
async::Task<absl::StatusOr<MountRecords::Stored>> MountRecords::Read(const std::string& node) {
  Stored stored;
  for (const std::string& id : std::set{node, link_.own_node_id}) {
    const auto listed = co_await link_.api.Variables(link_.paths().Mounts(id));
    if (!listed.ok()) co_return listed.status();
    for (const auto& [path, index] : *listed) {
      if (stored_.contains(path) && stored_[path].index == index) {
        stored[path] = stored_[path];
        continue;
      }
      const auto read = co_await link_.api.ReadVariable(path, Block());
      if (!read.ok()) co_return read.status();
      if (read->index != 0) stored[path] = DecodeMount(*read).value_or(Mount{.index = read->index});
    }
  }
  co_return stored;
}

// Without the mount table, only a publish in the ledger keeps Nomad's unstage from a user.
async::Task<> MountRecords::TakeInUsers() {
  for (const auto& [variable, mount] : stored_) {
    const std::string& id = mount.volume_id;
    if (mount.node_id != link_.own_node_id || !own_.insert(id).second) continue;
    if (core_.ledger.was_behind()) {
      const absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
      if (!facts.ok() || facts->stages)
        in_doubt_until_[id] = link_.Now() + link_.policy.settle_time;
    }
    const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
    const std::map<std::string, std::string> known = users_.All();
    for (const std::string& path : mount.users) {
      users_.Keep(id, path);
      if (table || !core_.ledger.was_behind() || known.contains(path) ||
          core_.history.Of(id).last_call.contains(path))
        continue;
      core_.ledger.Put(
          id, {core::Level::kPublished, path, "", link_.Now(), core::StepState::kUncertain});
    }
  }
}

// A mount that several nodes may have passes while the API fails. Once the volume has such a new
// user here, the failover is past.
async::Task<> MountRecords::TakeInFailovers() {
  std::map<std::string, bool> before = std::exchange(revoked_, {});
  const std::map<std::string, std::string> users = users_.All();
  std::map<std::string, std::set<std::string>> due;
  for (const auto& [variable, mount] : stored_) {
    const std::string& id = mount.volume_id;
    const auto is_new = [&](const auto& user) {
      return user.second == id && !mount.users.contains(user.first);
    };
    if (mount.node_id != link_.own_node_id || !mount.revoked) continue;
    if (std::ranges::any_of(users, is_new)) {
      written_.erase(id);
      continue;
    }
    revoked_[id] = mount.fenced;
    for (const core::Level level : {core::Level::kStaged, core::Level::kPublished}) {
      for (const core::Step& step : core_.ledger.Steps(id, level)) {
        if (mount.fenced && !before[id]) due[id].insert(step.place);
      }
    }
  }
  for (const auto& [id, paths] : due) co_await core::DiscardCachedWrites(core_, id, paths);
}

// A ledger that has missed writes may have missed a stage, whose unstage is yet to come.
bool MountRecords::MayBeStaged(const std::string& volume_id) const {
  const auto until = in_doubt_until_.find(volume_id);
  const core::Volume* volume = core_.ledger.Find(volume_id);
  return until != in_doubt_until_.end() && link_.Now() < until->second &&
         (volume == nullptr || !volume->unstaged || core_.history.Of(volume_id).last_call.empty());
}

// A write that failed may land late, so each round starts from what Nomad has.
async::Task<absl::Status> MountRecords::Write(std::string node, bool complete) {
  const auto stored = co_await Read(node);
  if (!stored.ok()) co_return stored.status();
  stored_ = *stored;
  co_await TakeInUsers();
  co_await TakeInFailovers();
  const Records wanted = Wanted();
  // Before any wait, so that a mount which comes meanwhile does not rely on a record that is to go.
  std::erase_if(written_, [&](const auto& entry) {
    const auto now = wanted.find(entry.first);
    return now == wanted.end() || now->second != entry.second;
  });
  for (const auto& [id, record] : wanted) {
    std::string path = link_.paths().Mount(id, node);
    const std::string apart = link_.paths().Mount(id, link_.own_node_id);
    if (stored_.contains(apart) ||
        (stored_.contains(path) && stored_[path].node_id != link_.own_node_id)) {
      path = apart;
    }
    const uint64_t expected = stored_.contains(path) ? stored_[path].index : 0;
    if (IsRevoked(id)) written_[id] = record;  // It stays as it is, until it is deleted.
    if (expected != 0 && written_.contains(id)) continue;
    Mount mount = {id, node, link_.own_node_id, record.error, record.read_only, record.users};
    const auto index = co_await link_.api.WriteVariable(path, Encode(mount), expected);
    if (!index.ok()) co_return index.status();
    own_.insert(id);
    mount.index = *index;
    stored_[path] = mount;
    written_[id] = record;
  }
  for (const auto& [path, mount] : *stored) {
    const bool known = complete || core_.ledger.Find(mount.volume_id) != nullptr;
    if (mount.node_id != link_.own_node_id || wanted.contains(mount.volume_id) || !known ||
        MayBeStaged(mount.volume_id)) {
      continue;
    }
    const absl::Status deleted = co_await link_.api.DeleteVariable(path, mount.index);
    if (!deleted.ok()) co_return deleted;
    own_.erase(mount.volume_id);
    in_doubt_until_.erase(mount.volume_id);
    revoked_.erase(mount.volume_id);
  }
  co_return absl::OkStatus();
}

}  // namespace shim::nomad
