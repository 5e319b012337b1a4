#include "models/storage.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/ledger/step_change.h"

namespace shim::sim {
namespace {

using core::Answer;
using core::Code;
using core::Method;
using core::Request;

bool MovesDisk(const Request& request) {
  return request.method == Method::kAttach || request.method == Method::kDetach;
}

std::string Words(const Request& request) {
  return absl::StrCat(Name(request.method), " ", request.volume_id, " ", core::PlaceOf(request));
}

}  // namespace

PluginKind PluginKind::Any(Sim& sim) {
  return {.attaches = sim.Percent(75),
          .stages = sim.Percent(80),
          .strict = sim.Percent(60),
          .idempotent = sim.Percent(50),
          .slow = sim.Percent(40),
          .attach_time = sim.Percent(25) ? sim.UpTo(absl::Seconds(20)) : absl::ZeroDuration()};
}

async::Future<Answer> Storage::Serve(const std::string& node, const void* caller, Request request) {
  const auto work = std::make_shared<Work>(Work{node, caller, std::move(request), sim_.Now()});
  async::Future<Answer> answer;
  work->fences = work->request.method == Method::kDetach &&
                 (IsShutOut(work->request.node_id, work->request.volume_id) ||
                  ((detach_is_trusted || !Has(work->request.node_id, work->request.volume_id)) &&
                   was_down(work->request.node_id)));
  if (!work->fences) CheckUsers(*work);
  CheckTopology(*work);
  if (IsBusy(*work)) {
    answer.Resolve(core::Refusal(Code::kAborted, "an operation is pending"));
  } else {
    working_.push_back(work);
    sim_.Spawn(Carry(work, answer));
  }
  return answer;
}

void Storage::Disconnect(const std::string& node, const void* caller) {
  for (const auto& [path, mount] : mounts[node]) doubted_.insert(mount.volume_id);
  for (const auto& work : working_) {
    if (work->caller == caller) work->caller = nullptr;
  }
}

void Storage::PowerOff(const std::string& node) {
  mounts.erase(node);
  std::erase_if(users_, [&](const User& user) { return user.node == node; });
  for (const auto& work : working_) {
    if (work->node == node && IsNodeCall(work->request.method)) work->cancelled = true;
  }
}

bool Storage::Has(const std::string& node, const std::string& volume_id) const {
  const auto is_mount = [&](const auto& one) { return one.second.volume_id == volume_id; };
  const auto is_user = [&](const User& user) {
    return user.node == node && user.mount.volume_id == volume_id;
  };
  return (mounts.contains(node) && std::ranges::any_of(mounts.at(node), is_mount)) ||
         std::ranges::any_of(users_, is_user);
}

bool Storage::IsShutOut(const std::string& node, const std::string& volume_id) const {
  return shut_out_.contains({node, volume_id}) && Has(node, volume_id);
}

void Storage::ShutDown(const std::string& node, const std::string& path) {
  const auto mount = mounts[node].find(path);
  if (mount == mounts[node].end()) return;
  if (!IsShutOut(node, mount->second.volume_id) && Has(node, mount->second.volume_id) &&
      excuse_to_take.empty()) {
    sim_.Fail("shutting down " + path + " on " + node + " takes it from its user");
  }
  shut_out_.emplace(node, mount->second.volume_id);
}

void Storage::StartUser(const std::string& node, const std::string& path, bool late) {
  const auto mount = mounts[node].find(path);
  if (mount != mounts[node].end() && IsShutOut(node, mount->second.volume_id))
    sim_.Fail("a task starts at " + path + " on " + node + ", whose mount is shut out");
  users_.push_back({node, path, mount == mounts[node].end() ? Mount() : mount->second, late});
}

// Of several at one path the first goes, so that the last is late if any is.
void Storage::StopUser(const std::string& node, const std::string& path) {
  const auto user = std::find_if(users_.begin(), users_.end(), [&](const User& one) {
    return one.node == node && one.path == path;
  });
  if (user != users_.end()) users_.erase(user);
}

Storage::Script Storage::ScriptFor(const Request& request) {
  if (const auto found = scripts.find(request.method); found != scripts.end()) {
    const Script script = found->second;
    if (--found->second.times == 0) scripts.erase(found);
    return script;
  }
  if (const auto found = broken.find(request.volume_id);
      found != broken.end() && found->second == request.method) {
    return {.code = Code::kInternal, .takes = absl::Milliseconds(10)};
  }
  const absl::Duration usual = MovesDisk(request) ? kind.attach_time : absl::ZeroDuration();
  if (!sim_.faults) return {.takes = usual + absl::Milliseconds(10)};
  Script script = {.takes = usual + sim_.UpTo(absl::Milliseconds(300))};
  if (kind.slow && sim_.Percent(10)) script.takes = sim_.UpTo(absl::Seconds(40));
  if (sim_.Percent(4)) script.code = Code::kInternal;
  script.works_anyway = script.code == Code::kInternal && request.method != Method::kCreate &&
                        request.method != Method::kDelete && sim_.Percent(5);
  if (sim_.Percent(4)) {
    script.code = Code::kUnavailable;
    script.lands_after = sim_.UpTo(absl::Seconds(sim_.Percent(50) ? 1 : 15));
  }
  return script;
}

// A plugin locks a volume while it works on it, but an attach or stage that it has handed on and
// lost sight of escapes that lock. Only a repeat finds it.
bool Storage::IsBusy(const Work& work) {
  const Request& request = work.request;
  bool busy = false;
  for (const auto& other : working_) {
    const Request& theirs = other->request;
    // A copy that outlasts call-timeout keeps its source from a delete or an expand, and no more.
    const bool long_copy = theirs.method == Method::kCreateSnapshot &&
                           sim_.Now() - other->began >= core::Policy().call_timeout;
    if (other->cancelled || (long_copy && (MovesDisk(request) || IsNodeCall(request.method))))
      continue;
    const bool same_volume = theirs.volume_id == request.volume_id && !request.volume_id.empty();
    const bool same_node =
        MovesDisk(request) && MovesDisk(theirs) && theirs.node_id == request.node_id;
    const bool same_shim = other->caller == work.caller;
    if (other->caller != nullptr && (same_node || (same_shim && same_volume))) {
      sim_.Fail(Words(request) + " overlaps " + Words(theirs),
                !same_shim && shims_may_overlap ? kNoLease : "");
    }
    if (!same_volume || IsNodeCall(theirs.method) != IsNodeCall(request.method) ||
        (IsNodeCall(request.method) && other->node != work.node)) {
      continue;
    }
    if (!other->late) {
      busy = true;
    } else if (Words(theirs) == Words(request)) {
      other->cancelled = true;
    }
  }
  return busy;
}

async::Task<> Storage::Carry(std::shared_ptr<Work> work, async::Future<Answer> answer) {
  const Request& request = work->request;
  const Script script = ScriptFor(request);
  co_await async::Sleep(script.takes);
  const bool unheard = script.code != Code::kOk || answer.ready() || work->caller == nullptr;
  if (unheard && IsNodeCall(request.method)) doubted_.insert(request.volume_id);
  if (script.code != Code::kOk) answer.Resolve(core::Refusal(script.code, "scripted"));
  if (script.lands_after) {
    work->caller = nullptr;
    work->late = request.method == Method::kAttach || request.method == Method::kStage;
    co_await async::Sleep(*script.lands_after);
  }
  working_.remove(work);
  const absl::Cleanup end_excuses = [&] { EndExcuses(request.volume_id); };
  const bool misreported = script.works_anyway && !script.lands_after;
  if (work->cancelled || (script.code != Code::kOk && !script.lands_after && !misreported))
    co_return;
  if (misreported) {
    excuses_.try_emplace(request.volume_id, kFalseError);
    work->late = true;
  }

  const bool mounts_it = request.method == Method::kStage || request.method == Method::kPublish;
  bool shims_fault = false;
  const std::string objection = Objection(*work, shims_fault);
  if (shims_fault && work->caller != nullptr) {
    sim_.Fail(
        Words(request) + " is out of order: " + objection,
        // Nothing but the operator's choice excuses a mount on a second node.
        excuse_to_take.empty() && !mounts_it ? ExcuseToKeep(request.volume_id) : excuse_to_take);
  }
  // No plugin can mount what is not there.
  if (!objection.empty() && (kind.strict || work->late || (mounts_it && !shims_fault))) {
    answer.Resolve(core::Refusal(Code::kFailedPrecondition, objection));
    co_return;
  }
  if (script.lands_after) sim_.Tell("the lost " + Words(request) + " lands");
  const Answer done = Apply(*work);
  if (work->unrecorded && !done.volume.id.empty()) disks[done.volume.id].unrecorded = true;
  answer.Resolve(done);
}

void Storage::CheckTopology(const Work& work) {
  const Request& request = work.request;
  const bool mounts_it = request.method == Method::kStage || request.method == Method::kPublish;
  const auto disk = disks.find(request.volume_id);
  if (disk == disks.end() || (!mounts_it && request.method != Method::kAttach)) return;
  if (!core::Allows(disk->second.topology, zones[mounts_it ? work.node : request.node_id]))
    sim_.Fail(Words(request) + " on " + work.node + " is outside the volume's topology");
}

void Storage::CheckUsers(const Work& work) {
  const Request& request = work.request;
  for (const auto& [node, path, mount, late] : users_) {
    if (mount.volume_id != request.volume_id) continue;
    const bool here = node == work.node;
    if ((request.method == Method::kUnpublish && here && request.target_path == path && !late) ||
        (request.method == Method::kUnstage && here &&
         request.staging_path == mount.staging_path) ||
        (request.method == Method::kDetach &&
         (request.node_id == node || request.node_id.empty())) ||
        request.method == Method::kDelete) {
      const bool unknowable = request.method == Method::kUnstage && mounts_hidden &&
                              ExcuseToKeep(request.volume_id) == kLostRecords;
      sim_.Fail(absl::StrCat(Words(request), " takes it from its user at ", path, " on ", node),
                unknowable ? kUnknownPublish : excuse_to_take);
    }
  }
}

std::string Storage::OtherNodeWith(const Work& work) const {
  for (const auto& [node, table] : mounts) {
    for (const auto& [path, mount] : table) {
      if (node != work.node && mount.volume_id == work.request.volume_id && !mount.late &&
          !IsShutOut(node, mount.volume_id))
        return node;
    }
  }
  return "";
}

std::string Storage::Objection(const Work& work, bool& shims_fault) {
  const Request& request = work.request;
  const auto disk = disks.find(request.volume_id);
  if (disk == disks.end()) return "";
  const std::set<std::string>& attached = disk->second.attached;
  if (request.method == Method::kAttach && IsSingleNode(request.access) && !attached.empty() &&
      !attached.contains(request.node_id)) {
    return "it is attached to " + *attached.begin();
  }
  if (request.method == Method::kStage || request.method == Method::kPublish) {
    const bool context = request.has_publish_context || request.publish_context;
    if (kind.attaches && !(attached.contains(work.node) && context)) return "it is not attached";
    if (request.method == Method::kPublish && kind.stages &&
        !mounts[work.node].contains(request.staging_path)) {
      return "it is not staged";
    }
    const std::string other = IsSingleNode(request.access) ? OtherNodeWith(work) : "";
    shims_fault = !other.empty();
    return shims_fault ? "it has two writers, as it is mounted on " + other : "";
  }
  if (request.method != Method::kUnstage && (request.method != Method::kDetach || work.fences))
    return "";
  const bool unstages = request.method == Method::kUnstage;
  for (const auto& [path, mount] : mounts[unstages ? work.node : request.node_id]) {
    if (mount.volume_id != request.volume_id) continue;
    if (unstages && mount.staging_path != request.staging_path) continue;
    shims_fault = !mount.late;
    return "it is mounted at " + path;
  }
  return "";
}

Answer Storage::Create(const Request& request) {
  std::string id;
  for (const auto& [known, disk] : disks) {
    if (kind.idempotent && disk.name == request.name) id = known;
  }
  if (id.empty()) id = absl::StrCat("vol-", ++made_);
  disks[id].name = request.name;
  disks[id].source =
      absl::StrJoin(request.source_volumes, "") + absl::StrJoin(request.source_snapshots, "");
  return {.volume = {.id = id}, .sealed = "sealed " + id};
}

Answer Storage::Apply(const Work& work) {
  const Request& request = work.request;
  const std::string& id = request.volume_id;
  if (request.method == Method::kCreate) return Create(request);
  if (request.method == Method::kDeleteSnapshot) snapshots.erase(request.name);
  if (id.empty()) return {};
  if (!disks.contains(id)) return core::Refusal(Code::kNotFound, "no such volume");
  switch (request.method) {
    case Method::kDelete:
      disks.erase(id);
      break;
    case Method::kAttach:
      if (IsShutOut(request.node_id, id))
        sim_.Fail(Words(request) + " lets that node's old mount write again", excuse_to_take);
      shut_out_.erase({request.node_id, id});
      disks[id].attached.insert(request.node_id);
      return {.publish_context = {{"device", id}}};
    case Method::kDetach:
      if (kind.fences && work.fences && Has(request.node_id, id))
        shut_out_users += shut_out_.emplace(request.node_id, id).second ? 1 : 0;
      std::erase_if(disks[id].attached, [&](const std::string& node) {
        return node == request.node_id || request.node_id.empty();
      });
      break;
    case Method::kStage:
      if (!Has(work.node, id)) shut_out_.erase({work.node, id});
      mounts[work.node][request.staging_path] = {id, "", true, work.late};
      break;
    case Method::kPublish:
      if (!Has(work.node, id)) shut_out_.erase({work.node, id});
      mounts[work.node][request.target_path] = {id, request.staging_path};
      break;
    case Method::kUnstage:
    case Method::kUnpublish:
      mounts[work.node].erase(core::PlaceOf(request));
      break;
    case Method::kControllerExpand:
      disks[id].size = std::max(disks[id].size, request.capacity / size_unit * size_unit);
      return {.volume = {.capacity = disks[id].size}, .node_expansion_required = true};
    case Method::kNodeExpand:
      if (request.capacity > disks[id].size) sim_.Fail(id + " is grown on a node before its disk");
      if (!mounts[work.node].contains(request.target_path))
        return core::Refusal(Code::kNotFound, "it is not mounted there");
      disks[id].file_system = disks[id].size;
      break;
    case Method::kValidate:
      return {.confirmed = true};
    case Method::kCreateSnapshot:
      return {.snapshot = {.id = request.name, .ready = ++snapshots[request.name] > 1}};
    default:
      break;
  }
  return {};
}

std::shared_ptr<const core::MountTable> Storage::Table(const std::string& node) {
  auto table = std::make_shared<core::MountTable>();
  table->push_back({1, 0, "root", "/", "/"});
  for (const auto& [path, mount] : mounts[node]) {
    table->push_back({static_cast<int>(table->size()) + 1, 1, mount.volume_id, "/", path});
  }
  return table;
}

void Storage::Excuse(const std::string& subject, const char* cause) {
  for (auto& [id, disk] : disks) disk.unrecorded = disk.unrecorded || disk.name == subject;
  for (const auto& work : working_)
    work->unrecorded = work->unrecorded || work->request.name == subject;
  // Lost records excuse the most, and stay lost whatever else happens.
  if (excuses_[subject] != kLostRecords) excuses_[subject] = cause;
  EndExcuses(subject);
}

void Storage::EndExcuses(const std::string& volume_id) {
  if (!excuses_.contains(volume_id)) return;
  const auto is_about_it = [&](const auto& work) { return work->request.volume_id == volume_id; };
  if (!Held(volume_id).empty() || std::ranges::any_of(working_, is_about_it)) return;
  if (!kind.attaches && is_claimed(volume_id)) return;
  excuses_.erase(volume_id);
}

std::string Storage::ExcuseToKeep(const std::string& volume_id) const {
  if (const auto excuse = excuses_.find(volume_id); excuse != excuses_.end()) return excuse->second;
  return mounts_hidden && doubted_.contains(volume_id) ? kHiddenMounts : "";
}

std::string Storage::ExcuseToBlock(const std::string& volume_id) const {
  const std::string excuse = ExcuseToKeep(volume_id);
  const std::string held = Held(volume_id);
  const bool unknown_attachment = excuse == kLostNote && absl::StrContains(held, "attached");
  return mounts_hidden || unknown_attachment || absl::StrContains(held, "mounted") ? excuse : "";
}

std::string Storage::Held(const std::string& volume_id) const {
  std::string held;
  if (const auto disk = disks.find(volume_id); disk != disks.end()) {
    for (const std::string& node : disk->second.attached) held += ", attached to " + node;
  }
  for (const auto& [node, table] : mounts) {
    for (const auto& [path, mount] : table) {
      if (mount.volume_id == volume_id) absl::StrAppend(&held, ", mounted on ", node, " at ", path);
    }
  }
  return held.empty() ? held : held.substr(2);
}

}  // namespace shim::sim
