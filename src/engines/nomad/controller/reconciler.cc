#include "engines/nomad/controller/reconciler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engines/nomad/controller/controller_calls.h"
#include "engines/nomad/controller/wake.h"
#include "engines/nomad/replace/replace.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Mode;

// Nomad gets this long to release a claim, or to end an attachment, by itself.
constexpr absl::Duration kClaimGrace = absl::Seconds(3);
constexpr absl::Duration kAttachmentGrace = absl::Seconds(15);
// What the shim made is left alone this long: its maker may be at work, or a write on its way.
constexpr absl::Duration kLeftoverGrace = absl::Seconds(30);

// Wakes for other volumes count too, so these can come faster than Nomad asks for a detach.
constexpr int kWakesToTry = 3;
constexpr absl::Duration kTimeToTry = absl::Seconds(15);
// These take longer than Nomad waits for an unmount.
constexpr int kWakesBeforeDetaching = 12;
constexpr absl::Duration kFirstRepairPause = absl::Seconds(1);
constexpr core::RepairScheduler::Pacing kPacing = {absl::Seconds(2), absl::Seconds(16),
                                                   absl::Seconds(16), kFirstRepairPause};
constexpr absl::Duration kHandOverLimit = absl::Seconds(3);

// Its claim may have begun and ended between the two views.
bool HasComeFree(const Volume& volume, const ClusterView& before) {
  const Volume* earlier = before.Find(volume.name);
  return volume.claims.empty() && (earlier == nullptr || earlier->modified != volume.modified);
}

async::Task<absl::Status> Await(Done done) { co_return co_await done; }

// The gate decides. This check only spares the node's lease while the volume is plainly in use.
async::Task<absl::Status> Release(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                  Attachment attachment, core::Reason why) {
  const core::Detach detach = {core::Detach::Asker::kShim, attachment.volume_id, attachment.node};
  const auto evidence = co_await CheckDetach(link, watcher, detach);
  if (!evidence.ok()) co_return evidence.status();
  co_return co_await DetachFrom(attaches, attachment.volume_id, attachment.node, why);
}

async::Task<absl::Status> Resume(Link& link, std::string path, bool discard) {
  const auto record = co_await link.api.ReadVariable(path, Block());
  if (!record.ok() || record->index == 0) co_return record.status();
  const absl::StatusOr<SavedVolume> saved = DecodeSavedVolume(*record);
  absl::Status status = saved.status();
  if (saved.ok()) status = co_await PutBack(link, *saved);
  if (status.ok() && discard) {
    co_await Unblock(link, saved->name().space);
    (co_await link.api.DeleteVariable(path, record->index)).IgnoreError();
  }
  co_return base::Within("the registration saved in the Variable " + path + " is not back", status);
}

async::Task<absl::Status> RemoveOwn(Link& link, Watcher& watcher, VolumeName name) {
  const absl::Status calm = co_await CheckNoneStopping(link, watcher);
  if (calm.ok()) (co_await link.api.Deregister(name, /*force=*/false)).IgnoreError();
  co_return absl::OkStatus();
}

}  // namespace

Reconciler::Reconciler(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                       Failovers& failovers)
    : link_(link),
      watcher_(watcher),
      lease_(link, link.paths().Acting()),
      attaches_(attaches),
      failovers_(failovers),
      scheduler_(link.executor, kPacing) {}

async::Task<> Reconciler::Run() {
  const std::function<bool()> wanted = [this] { return !stopping_; };
  while (!stopping_) {
    const absl::Status taken = co_await lease_.Take(wanted, Lease::kLife);
    if (taken.ok()) {
      link_.tracer.Write({.event = "notice",
                          .reason = "this shim now makes the plugin's repairs",
                          .cause = "acting"});
    }
    last_view_.reset();
    failovers_.Restart();
    while (lease_.IsHeld() && !stopping_) {
      co_await watcher_.NextView(link_.deployment.watch_interval + kFirstRepairPause);
      if (lease_.IsHeld() && !stopping_ && watcher_.IsFresh()) co_await Pass();
    }
    co_await lease_.Return();
    scheduler_.ForgetFindings();
    link_.woken_in_vain.clear();
    findings_.clear();
    co_await async::Sleep(kFirstRepairPause);
  }
}

async::Task<> Reconciler::Finish() {
  stopping_ = true;
  co_await scheduler_.AwaitIdle(kHandOverLimit);
  co_await lease_.Return();
}

async::Task<> Reconciler::Pass() {
  const std::shared_ptr<const ClusterView> view = watcher_.view();
  const Membership members = watcher_.MembershipOf(view->nodes);
  // Without the records, a claim on a node that is only down could pass for one that was leaked.
  if (!view->has_records) co_return;
  // A claim that blocked a job may have ended unseen: the last shim died before it told the
  // scheduler, or Nomad released a purged node's claim between two passes.
  const auto has_left = [&](const auto& node) { return !view->nodes.contains(node.first); };
  const bool missed = !last_view_ || std::ranges::any_of(last_view_->nodes, has_left);
  const std::shared_ptr<const ClusterView> before = std::exchange(last_view_, view);
  failovers_.Reconcile();
  scheduler_.BeginPass(link_.Now());
  link_.woken_in_vain.clear();
  for (const auto& [id, state] : view->volumes) {
    const bool woken_in_vain = ConsiderClaims(
        id, state, watcher_.MembershipOf(view->nodes, FencedNode(state, view->nodes)));
    if (woken_in_vain) link_.woken_in_vain.insert(id);
    ConsiderAttachments(state, members, woken_in_vain);
    ConsiderMounts(state, members);
    for (const Volume& volume : state.registrations) {
      if (missed || HasComeFree(volume, *before)) blocked_in_.insert(volume.name.space);
    }
  }
  for (const VolumeName& name : view->own_volumes) {
    const std::string key = "own " + name.ToString();
    if (IsDue(key, "", kLeftoverGrace)) Start(key, RemoveOwn(link_, watcher_, name));
  }
  co_await ConsiderSaved();
  co_await ConsiderLeases();
  EndPass();
  if (link_.attaches && before && missed) co_await Adopt(*before, *view);
  if (link_.attaches) co_await Adopt(*view, *view);
}

bool Reconciler::ConsiderClaims(const std::string& volume_id, const VolumeState& state,
                                const Membership& members) {
  bool any_in_vain = false;
  for (const Volume& volume : state.registrations) {
    Verdict verdict = Judge(volume, state.attachments, members, link_.attaches);
    if (verdict.kind == Verdict::Kind::kFine) continue;
    const bool pinned = verdict.kind == Verdict::Kind::kPinned;
    std::string key = absl::StrCat("claim ", volume.name.ToString(), " ", verdict.kind);
    for (const Allocation& claim : volume.claims)
      absl::StrAppend(&key, claim.ended ? claim.id : "");
    const bool due = IsDue(key, volume_id, pinned ? absl::ZeroDuration() : kClaimGrace);
    findings_[key].space = volume.name.space;
    const int64_t wakes =
        verdict.kind == Verdict::Kind::kLeaked ? wakes_ - findings_[key].wakes_before : 0;
    const bool in_vain = wakes >= kWakesToTry && scheduler_.Lasted(key, kTimeToTry);
    any_in_vain |= wakes >= kWakesBeforeDetaching;
    if (!due) continue;

    if (in_vain) verdict = Judge(volume, state.attachments, members, link_.attaches, in_vain);
    if (verdict.kind == Verdict::Kind::kKept) {
      link_.tracer.Kept(volume_id, core::Reason(verdict.notice.topic, verdict.notice.text));
    } else if (verdict.kind == Verdict::Kind::kPinned) {
      const core::Reason why("replace", verdict.notice.text);
      // A failover takes that step itself.
      if (members.declared_gone.empty() &&
          link_.tracer.Permits(link_.policy.repairs.replace, volume_id, why)) {
        Start(key, Replace(link_, watcher_, attaches_, volume_id, volume.name, "", in_vain));
      }
    } else if (link_.tracer.Permits(link_.policy.repairs.wake, volume_id, WhyWake())) {
      // One wake serves all volumes.
      if (!std::exchange(waking_, true)) Start(key, CountedWake(volume_id));
    }
  }
  return any_in_vain;
}

async::Task<absl::Status> Reconciler::CountedWake(std::string volume_id) {
  const absl::Status woken = co_await Wake(link_, watcher_, volume_id);
  wakes_ += woken.ok() ? 1 : 0;
  waking_ = false;
  co_return woken;
}

void Reconciler::ConsiderAttachments(const VolumeState& state, const Membership& members,
                                     bool woken_in_vain) {
  for (const Attachment& attachment : state.attachments) {
    const bool gone = members.Of(attachment.node_id, attachment.node) == Presence::kGone;
    // Had a collected allocation's claim been on a listed node, Nomad would have released it.
    if (IsClaimed(state, attachment, members.nodes, gone || !woken_in_vain)) continue;
    const bool may_land =
        !attachment.settled && link_.Now() < attachment.seen + link_.policy.settle_time;
    const std::string key = absl::StrCat("attachment ", attachment.index, gone ? " gone" : "");
    const bool due =
        IsDue(key, attachment.volume_id, gone ? absl::ZeroDuration() : kAttachmentGrace) &&
        !may_land;
    if (gone && !state.registrations.empty()) {
      findings_[key].space = state.registrations.front().name.space;
    }
    if (!due) continue;
    const core::Reason why = WhyDetach(members, attachment);
    if (link_.tracer.Permits(link_.policy.repairs.detach, attachment.volume_id, why)) {
      Start(key, Release(link_, watcher_, attaches_, attachment, why));
    }
  }
}

// Only a node's own shim deletes its records, unless that node is gone.
void Reconciler::ConsiderMounts(const VolumeState& state, const Membership& members) {
  for (const Mount& mount : state.mounts) {
    const std::string key = absl::StrCat("mount ", mount.index);
    if (members.Of(mount) == Presence::kGone && IsDue(key, "", kClaimGrace))
      Start(key, ForgetMount(link_, watcher_, mount.path, ""));
  }
}

// Records the attachments that are older than the shim, and the nodes that were new to an attach.
// An earlier view is the last to have the CSI ID of a node that has since been purged.
async::Task<> Reconciler::Adopt(const ClusterView& seen, const ClusterView& now) {
  std::vector<Attachment> records;
  for (const auto& [id, state] : seen.volumes) {
    for (const Volume& volume : state.registrations) {
      for (const Allocation& claim : volume.claims) {
        const auto node = seen.nodes.find(claim.node_id);
        if (node == seen.nodes.end() || node->second.csi_id.empty()) continue;
        const bool purged = !now.nodes.contains(claim.node_id);
        if (&seen != &now && !purged) continue;
        const Attachment* known = now.Of(id).AttachmentTo(node->second.csi_id);
        const bool mounted = claim.state == "running" || claim.state == "unknown" || purged ||
                             node->second.status != Node::Status::kReady;
        if (known == nullptr ? !mounted : !known->node_id.empty()) continue;
        Attachment& record = records.emplace_back(known == nullptr ? Attachment() : *known);
        record.volume_id = id;
        record.node = node->second.csi_id;
        record.node_id = claim.node_id;
      }
    }
  }
  for (const Attachment& record : records) {
    if (!lease_.IsHeld()) break;
    // If this fails, the next pass finds the record missing again.
    (co_await link_.Write(record)).IgnoreError();
  }
}

async::Task<> Reconciler::ConsiderSaved() {
  const auto records = co_await link_.api.Variables(link_.paths().Saved());
  if (!records.ok()) co_return;
  for (const auto& [path, index] : *records) {
    const bool discard = scheduler_.Lasted(absl::StrCat("record ", index), kLeftoverGrace);
    const std::string key = absl::StrCat("saved ", index);
    if (IsDue(key, "", absl::ZeroDuration())) Start(key, Resume(link_, path, discard));
  }
}

// A lease whose holder died stays until its node is next attached to, which may be never.
async::Task<> Reconciler::ConsiderLeases() {
  const auto leases = co_await link_.api.Variables(link_.paths().Leases());
  if (!leases.ok()) co_return;
  for (const auto& [path, index] : *leases) {
    const std::string key = absl::StrCat("lease ", index);
    if (IsDue(key, "", kLeftoverGrace)) Start(key, Await(link_.api.DeleteVariable(path, index)));
  }
}

void Reconciler::EndPass() {
  for (auto entry = findings_.begin(); entry != findings_.end();) {
    auto& [key, finding] = *entry;
    if (std::exchange(finding.seen, false) || scheduler_.IsRunning(key)) {
      ++entry;
      continue;
    }
    if (!finding.space.empty()) blocked_in_.insert(finding.space);
    entry = findings_.erase(entry);
  }
  for (const std::string& space : blocked_in_) {
    // Each success begins a new key, so that the pauses grow only while it fails.
    const std::string key = absl::StrCat("blocked ", space, " ", evaluations_);
    if (link_.policy.repairs.wake == Mode::kOn && IsDue(key, "", absl::ZeroDuration()))
      Start(key, Evaluate(space));
  }
  scheduler_.EndPass();
}

async::Task<absl::Status> Reconciler::Evaluate(std::string space) {
  blocked_in_.erase(space);
  const bool done = co_await Unblock(link_, space);
  if (!done) blocked_in_.insert(space);
  evaluations_ += done ? 1 : 0;
  co_return absl::OkStatus();
}

bool Reconciler::IsDue(const std::string& key, const std::string& volume_id, absl::Duration grace) {
  findings_.try_emplace(key, Finding{.volume_id = volume_id, .wakes_before = wakes_})
      .first->second.seen = true;
  return scheduler_.Lasted(key, grace) && scheduler_.IsDue(key);
}

void Reconciler::Start(const std::string& key, async::Task<absl::Status> work) {
  scheduler_.Start(key, core::Change(std::move(work)),
                   [this, volume_id = findings_[key].volume_id](const auto& outcome) {
                     if (!outcome.ok())
                       link_.tracer.Kept(volume_id,
                                         core::Reason("repair", base::Why(outcome.status())));
                   });
}

std::vector<std::string> Reconciler::Obstacles(const std::string& volume_id) const {
  std::vector<std::string> obstacles;
  for (const auto& [key, finding] : findings_) {
    const absl::Status error = scheduler_.ErrorOf(key);
    if (finding.volume_id == volume_id && !error.ok()) obstacles.push_back(base::Why(error));
  }
  return obstacles;
}

}  // namespace shim::nomad
