#include "proxy/admin/conversion.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <array>
#include <set>

#include "lib/base/status.h"
#include "lib/os/system.h"
#include "proxy/sqlite/storage.h"

namespace shim::admin {
namespace {

// Steps know a node by its CSI ID, claims by the engine's ID, and people by its name.
class NodeNames {
 public:
  NodeNames(const std::vector<core::NodeReport>& nodes, const std::string& host_name,
            const std::string& node_id)
      : own_(host_name) {
    std::map<std::string, int> count_by_name;
    for (const core::NodeReport& node : nodes) ++count_by_name[node.name];
    for (const core::NodeReport& node : nodes) {
      // A host that left and joined again is listed twice. The one that is up keeps the name.
      const bool named = !node.name.empty() && (count_by_name[node.name] == 1 || node.up) &&
                         taken_.insert(node.name).second;
      const std::string& name = named ? node.name : node.engine_id;
      by_id_[node.engine_id] = name;
      if (!node.csi_id.empty() && (node.up || !by_id_.contains(node.csi_id))) {
        by_id_[node.csi_id] = name;
      }
      if (node.self && !name.empty()) own_ = name;
    }
    if (!node_id.empty() && !by_id_.emplace(node_id, own_).second) own_ = by_id_[node_id];
    by_id_.erase("");
  }

  std::string Of(const std::string& id) const {
    const auto found = by_id_.find(id);
    return Utf8(found == by_id_.end() ? id : found->second);
  }
  std::string Own() const { return Utf8(own_); }

 private:
  std::string own_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> by_id_;
};

api::Notice EncodeNotice(const core::Notice& notice) {
  api::Notice message = NoticeOf(notice.topic, notice.text, notice.remedy);
  message.set_host(Utf8(notice.host));
  message.set_problem(notice.problem);
  return message;
}

// `node` has the stages and publishes.
void EncodeSteps(const std::vector<core::Step>& steps, const std::string& node,
                 const NodeNames& names, api::Volume& volume) {
  for (const core::Step& held : steps) {
    if (!core::IsHeld(held)) continue;
    const bool attach = held.level == core::Level::kAttached;
    api::Step& step = *volume.add_steps();
    step.set_state(core::Name(held.level));
    step.set_node(attach ? names.Of(held.place) : node);
    if (!attach) step.set_path(Utf8(held.place));
    *step.mutable_since() = StampOf(held.since);
    step.set_uncertain(held.uncertain());
    step.set_hearsay(held.hearsay);
  }
}

void EncodeSickMounts(const core::VolumeReport& report, const NodeNames& names,
                      api::Volume& volume) {
  for (const core::SickMount& known : report.sick_mounts) {
    api::SickMount& sick = *volume.add_sick_mounts();
    sick.set_node(known.node.empty() ? names.Own() : names.Of(known.node));
    sick.set_path(Utf8(known.path));
    sick.set_cause(Utf8(known.cause));
    sick.set_text(Utf8(known.text));
    sick.set_remedy(Utf8(known.remedy));
    for (const api::User& user : volume.users()) {
      if (user.node().empty() || user.node() == sick.node()) sick.add_users(user.name());
    }
  }
}

void EncodeHolds(const core::VolumeReport& report, const NodeNames& names, api::Volume& volume) {
  EncodeSteps(report.volume.steps, names.Own(), names, volume);
  for (const auto& [node, steps] : report.steps_elsewhere)
    EncodeSteps(steps, names.Of(node), names, volume);
  constexpr std::array kPhases = {"attaching", "in-use", "unmounting", "detaching"};
  for (const core::Claim& held : report.claims) {
    api::Claim& claim = *volume.add_claims();
    claim.set_node(names.Of(held.node));
    claim.set_phase(kPhases.at(static_cast<size_t>(held.phase)));
  }
  for (const core::User& known : report.users) {
    api::User& user = *volume.add_users();
    user.set_name(Utf8(known.name));
    user.set_node(names.Of(known.node));
    user.set_state(Utf8(known.state));
    user.set_remedy(Utf8(known.remedy));
    if (known.since) *user.mutable_since() = StampOf(*known.since);
  }
}

void EncodeUsage(const core::VolumeReport& report, api::Volume& volume) {
  if (report.size > 0) volume.set_size_bytes(static_cast<double>(report.size));
  if (!report.usage) return;
  const core::Usage& usage = *report.usage;
  if (usage.measured > absl::UnixEpoch()) *volume.mutable_measured() = StampOf(usage.measured);
  if (usage.bytes) {
    volume.set_used_bytes(static_cast<double>(usage.bytes->used));
    volume.set_total_bytes(static_cast<double>(usage.bytes->total));
  } else {
    volume.set_usage_unknown(Utf8(usage.unknown));
  }
  if (usage.inodes) {
    volume.set_used_inodes(static_cast<double>(usage.inodes->used));
    volume.set_total_inodes(static_cast<double>(usage.inodes->total));
  }
}

api::Volume EncodeVolume(const core::VolumeReport& report, const core::Report& all,
                         const NodeNames& names) {
  api::Volume volume;
  if (const auto last = all.last_snapshots.find(report.volume.id); last != all.last_snapshots.end())
    *volume.mutable_last_snapshot() = StampOf(last->second);
  if (const auto last = all.last_backups.find(report.volume.id); last != all.last_backups.end())
    *volume.mutable_last_backup() = StampOf(last->second);
  volume.set_volume_id(Utf8(report.volume.id));
  volume.set_name(Utf8(report.engine_name.empty() ? report.volume.name : report.engine_name));
  volume.set_engine_id(Utf8(report.engine_id));
  for (const std::string& id : report.other_ids) volume.add_other_ids(Utf8(id));
  volume.set_stuck(report.stuck);
  if (report.volume.changed > absl::UnixEpoch()) {
    *volume.mutable_since() = StampOf(report.volume.changed);
  }
  if (!report.last_error.empty()) {
    volume.set_last_error(Utf8(report.last_error));
    *volume.mutable_last_error_time() = StampOf(report.last_error_time);
  }
  for (const core::Notice& notice : report.outlook) *volume.add_outlook() = EncodeNotice(notice);
  EncodeHolds(report, names, volume);
  EncodeSickMounts(report, names, volume);
  EncodeUsage(report, volume);
  Summarize(volume, names.Own());
  return volume;
}

api::Call EncodeCall(const core::CallReport& report, const NodeNames& names) {
  api::Call call;
  call.set_method(core::Name(report.method));
  call.set_volume_id(Utf8(report.volume_id));
  call.set_name(Utf8(report.name));
  call.set_node(core::IsNodeCall(report.method) ? names.Own() : names.Of(report.node_id));
  call.set_origin(report.origin == core::Origin::kShim ? "shim" : "engine");
  *call.mutable_since() = StampOf(report.since);
  call.set_callers(report.callers);
  call.set_waits_for(Utf8(report.waits_for));
  return call;
}

api::Wait EncodeWait(const core::Wait& known) {
  api::Wait wait;
  wait.set_task(Utf8(known.task));
  wait.set_service(Utf8(known.service));
  wait.set_node(Utf8(known.node));
  *wait.mutable_since() = StampOf(known.since);
  wait.set_volume(Utf8(known.volume));
  for (const std::string& volume : known.volumes) wait.add_volumes(Utf8(volume));
  wait.set_cause(known.cause);
  wait.set_text(Utf8(known.text));
  wait.set_error(Utf8(known.error));
  wait.set_engine_says(Utf8(known.engine_says));
  wait.set_remedy(Utf8(known.remedy));
  wait.set_host(Utf8(known.host));
  wait.set_stuck(known.stuck);
  return wait;
}

api::Failure EncodeFailure(const core::FailingCall& call, const NodeNames& names) {
  api::Failure failure;
  failure.set_method(core::Name(call.method));
  failure.set_volume_id(Utf8(call.volume_id));
  failure.set_name(Utf8(call.name));
  failure.set_node(core::IsNodeCall(call.method) ? names.Own() : names.Of(call.node_id));
  failure.set_error(Utf8(call.error));
  *failure.mutable_since() = StampOf(call.since);
  *failure.mutable_last() = StampOf(call.last);
  failure.set_lasting(call.lasting);
  return failure;
}

void EncodeAdvice(const core::Advice& known, api::Shim& shim) {
  shim.set_controllers_need_plugin(known.controllers_need_plugin);
  api::Advice& advice = *shim.mutable_advice();
  advice.set_never_called(Utf8(known.never_called));
  advice.set_node_without_plugin(Utf8(known.node_without_plugin));
  advice.set_no_controller(Utf8(known.no_controller));
}

core::Level LevelNamed(const std::string& name) {
  for (const core::Level state : {core::Level::kPublished, core::Level::kStaged}) {
    if (name == core::Name(state)) return state;
  }
  return core::Level::kAttached;
}

}  // namespace

api::Report Encode(const core::Report& report, const std::string& host_name,
                   const std::string& node_id) {
  const NodeNames names(report.nodes, host_name, node_id);
  api::Report message;
  for (const auto& volume : report.volumes)
    *message.add_volumes() = EncodeVolume(volume, report, names);
  for (api::Volume& volume : *message.mutable_volumes()) {
    for (api::User& user : *volume.mutable_users()) {
      if (report.node_only) user.set_node(names.Own());
    }
  }
  for (const auto& call : report.calls) *message.add_calls() = EncodeCall(call, names);
  for (const auto& wait : report.waits) *message.add_waits() = EncodeWait(wait);
  for (const auto& call : report.failures) *message.add_failures() = EncodeFailure(call, names);
  for (const auto& volume : report.uncreated) {
    (*message.add_uncreated() = EncodeVolume(volume, report, names)).set_state("creating");
  }
  for (const auto& notice : report.notices) *message.add_notices() = EncodeNotice(notice);
  for (const core::Creation& creation : report.orphans) {
    api::Orphan& orphan = *message.add_orphans();
    orphan.set_name(Utf8(creation.name));
    orphan.set_volume_id(Utf8(creation.volume_id));
    *orphan.mutable_since() = StampOf(creation.lost_at.value_or(creation.time));
  }
  for (const core::NodeReport& known : report.nodes) {
    api::Node& node = *message.add_nodes();
    node.set_name(known.engine_id.empty() ? Utf8(known.name) : names.Of(known.engine_id));
    node.set_engine_id(Utf8(known.engine_id));
    node.set_csi_id(Utf8(known.csi_id));
    node.set_up(known.up);
    node.set_controller(known.controller);
    node.set_self(known.self);
    node.set_shim_version(Utf8(known.shim_version));
    node.set_topology(Utf8(known.topology));
    node.set_unanswered(known.unanswered);
  }
  api::Shim& shim = *message.add_shims();
  *shim.mutable_now() = StampOf(report.now);
  shim.set_node(names.Own());
  shim.set_node_id(Utf8(node_id));
  shim.set_version(report.shim_version);
  shim.set_engine(report.engine);
  shim.set_engine_version(Utf8(report.engine_version));
  shim.set_driver(Utf8(report.driver));
  shim.set_sees_cluster(report.sees_cluster);
  if (report.seen) *shim.mutable_seen() = StampOf(*report.seen);
  for (const std::string& manager : report.managers) shim.add_ask_hosts(Utf8(manager));
  shim.set_node_only(report.node_only || !report.managers.empty());
  shim.set_standalone(report.standalone);
  if (report.attaches) shim.set_attaches(*report.attaches);
  EncodeAdvice(report.advice, shim);
  return message;
}

absl::StatusOr<core::Report> ReadLedger(const std::string& state_dir) {
  ASSIGN_OR_RETURN(core::Records records, sqlite::Read(state_dir));
  core::Report report = {.now = absl::Now()};
  const bool rebooted = records.boot_id != os::BootId();
  for (core::Volume& volume : records.volumes) {
    for (core::Step& step : volume.steps) {
      if (records.behind || (rebooted && step.level != core::Level::kAttached))
        step.Apply(core::StepEvent::kDoubted);
    }
    report.volumes.push_back({.volume = std::move(volume)});
  }
  for (const core::Creation& creation : records.creations) {
    if (creation.lost_at || creation.pending) report.orphans.push_back(creation);
  }
  if (records.behind) {
    report.notices.push_back(
        {"ledger", "some calls are missing from the ledger: a write had failed",
         "start the plugin; the shim then checks what it holds", "", /*problem=*/true});
  }
  return report;
}

void Summarize(api::Volume& volume, const std::string& own_node) {
  core::Level state = core::Level::kCreated;
  std::set<std::string> nodes;
  volume.set_uncertain(false);
  for (const api::Step& step : volume.steps()) {
    state = std::max(state, LevelNamed(step.state()));
    nodes.insert(step.node());
    if (step.uncertain()) volume.set_uncertain(true);
  }
  for (const api::Claim& claim : volume.claims()) {
    if (!claim.node().empty()) nodes.insert(claim.node());
    if (claim.phase() != "attaching") state = std::max(state, core::Level::kAttached);
  }
  for (const api::User& user : volume.users()) {
    // Another node's ledger is out of sight, but a task runs only once its volume is published.
    if (user.state() == "running" && user.node() != own_node) state = core::Level::kPublished;
    if (!volume.has_since() && user.has_since()) *volume.mutable_since() = user.since();
  }
  volume.set_state(core::Name(state));
  volume.mutable_nodes()->Assign(nodes.begin(), nodes.end());
}

void AddMounts(api::Report& report, const core::MountTable& table) {
  for (api::Volume& volume : *report.mutable_volumes()) {
    for (api::Step& step : *volume.mutable_steps()) {
      if (step.node() != report.shims(0).node()) continue;
      for (const core::Mount& mount : table) {
        // Some plugins stage in a folder below the path that they are given.
        if (step.path().empty() || !(mount.path + "/").starts_with(step.path() + "/")) continue;
        if (step.has_mount() && mount.path != step.path()) continue;
        step.mutable_mount()->set_device(mount.device);
        step.mutable_mount()->set_root(Utf8(mount.root));
      }
    }
  }
}

}  // namespace shim::admin
