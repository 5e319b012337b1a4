#include "engines/nomad/reconciler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/text.h"
#include "engines/nomad/controller_calls.h"
#include "engines/nomad/replace.h"
#include "engines/nomad/wake.h"

namespace shim::nomad {
namespace {

using core::Mode;

// Nomad gets this long to release a claim, or to end an attachment, by itself.
constexpr absl::Duration kClaimGrace = absl::Seconds(3);
constexpr absl::Duration kAttachmentGrace = absl::Seconds(15);
// What the shim made is left alone this long: its maker may be at work, or a write on its way.
constexpr absl::Duration kLeftoverGrace = absl::Seconds(30);

constexpr int kWakesToTry = 3;
// These take longer than Nomad waits for an unmount.
constexpr int kWakesBeforeDetaching = 12;
constexpr absl::Duration kFirstRepairPause = absl::Seconds(1);
constexpr absl::Duration kLongestRepairPause = absl::Seconds(16);
constexpr absl::Duration kHandOverLimit = absl::Seconds(3);

async::Task<absl::Status> Await(Done done) { co_return co_await done; }

async::Task<absl::Status> Release(Link& link, Watcher& watcher, Attachment attachment,
                                  core::Why why) {
  const auto evidence = co_await GatherEvidence(link, watcher, attachment.volume_id);
  if (!evidence.ok()) co_return evidence.status();
  const Membership members = watcher.MembershipOf(evidence->nodes);
  const absl::Status unused = co_await CheckUnused(link, members, evidence->state, attachment.node);
  if (!unused.ok()) co_return unused;
  co_return co_await DetachFrom(link, attachment.volume_id, attachment.node, why);
}

async::Task<absl::Status> Resume(Link& link, std::string path, bool discard) {
  const Block at_once;
  const auto record = co_await link.api.ReadVariable(path, at_once);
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

async::Task<absl::Status> RemoveOwn(Link& link, const Watcher& watcher, VolumeName name) {
  const absl::Status calm = co_await CheckNoneStopping(link, watcher);
  if (calm.ok()) (co_await link.api.Deregister(name, /*force=*/false)).IgnoreError();
  co_return absl::OkStatus();
}

}  // namespace

Reconciler::Reconciler(Link& link, Watcher& watcher)
    : link_(link), watcher_(watcher), lease_(link, link.paths().Acting()) {}

async::Task<> Reconciler::Run() {
  const std::function<bool()> wanted = [this] { return !stopping_; };
  while (!stopping_) {
    const absl::Status taken = co_await lease_.Take(wanted, Lease::kLife);
    if (taken.ok()) {
      link_.steward.world.trace.Write({.event = "notice",
                                       .reason = "this shim now makes the plugin's repairs",
                                       .cause = "acting"});
    }
    last_snapshot_.reset();
    while (lease_.IsHeld() && !stopping_) {
      co_await watcher_.NextSnapshot(link_.deployment.watch_interval + kFirstRepairPause);
      if (lease_.IsHeld() && !stopping_ && watcher_.IsFresh()) co_await Pass();
    }
    co_await lease_.Return();
    std::erase_if(cases_, [](const auto& entry) { return !entry.second.busy; });
    co_await async::Sleep(kFirstRepairPause);
  }
}

async::Task<> Reconciler::Finish() {
  stopping_ = true;
  const absl::Time limit = link_.Now() + kHandOverLimit;
  const auto busy = [](const auto& entry) { return entry.second.busy; };
  while (link_.Now() < limit && std::any_of(cases_.begin(), cases_.end(), busy)) {
    co_await attempted_.Wait(limit - link_.Now());
  }
  co_await lease_.Return();
}

async::Task<> Reconciler::Pass() {
  const std::shared_ptr<const ClusterSnapshot> snapshot = watcher_.snapshot();
  const Membership members = watcher_.MembershipOf(snapshot->nodes);
  // Without the notes, a claim on a node that is only down could pass for one that was leaked.
  if (!snapshot->has_notes) co_return;
  // A claim that blocked a job may have ended unseen: the last shim died before it told the
  // scheduler, or Nomad released a purged node's claim between two rounds.
  const auto has_left = [&](const auto& node) { return !snapshot->nodes.contains(node.first); };
  const bool missed = !last_snapshot_ || std::any_of(last_snapshot_->nodes.begin(),
                                                     last_snapshot_->nodes.end(), has_left);
  last_snapshot_ = snapshot;
  for (const auto& [id, state] : snapshot->volumes) {
    const bool woken_in_vain = ConsiderClaims(id, state, members);
    ConsiderAttachments(state, members, woken_in_vain);
    for (const Volume& volume : state.registrations) {
      if (missed) blocked_in_.insert(volume.name.space);
    }
  }
  for (const VolumeName& name : snapshot->own_volumes) {
    Case* repair = Due("own " + name.ToString(), "", kLeftoverGrace);
    if (repair != nullptr) Start(*repair, RemoveOwn(link_, watcher_, name));
  }
  co_await ConsiderSaved();
  co_await ConsiderLeases();
  CloseCases();
  if (link_.attaches) co_await Adopt(*snapshot);
}

bool Reconciler::ConsiderClaims(const std::string& volume_id, const VolumeState& state,
                                const Membership& members) {
  core::Steward& steward = link_.steward;
  bool any_in_vain = false;
  for (const Volume& volume : state.registrations) {
    Verdict verdict = Judge(volume, state.attachments, members, link_.attaches);
    if (verdict.kind == Verdict::Kind::kFine) continue;
    const bool pinned = verdict.kind == Verdict::Kind::kPinned;
    std::string key = absl::StrCat("claim ", volume.name.ToString(), " ", verdict.kind);
    for (const Allocation& claim : volume.claims)
      absl::StrAppend(&key, claim.ended ? claim.id : "");
    Case* repair = Due(key, volume_id, pinned ? absl::ZeroDuration() : kClaimGrace);
    cases_[key].space = volume.name.space;
    const int64_t wakes =
        verdict.kind == Verdict::Kind::kLeaked ? wakes_ - cases_[key].wakes_before : 0;
    const bool in_vain = wakes >= kWakesToTry;
    any_in_vain |= wakes >= kWakesBeforeDetaching;
    if (repair == nullptr) continue;

    if (in_vain) verdict = Judge(volume, state.attachments, members, link_.attaches, in_vain);
    if (verdict.kind == Verdict::Kind::kKept) {
      steward.Keep(volume_id, core::Why(verdict.notice.topic, verdict.notice.text));
    } else if (verdict.kind == Verdict::Kind::kPinned) {
      const core::Why why("replace", verdict.notice.text);
      if (steward.May(steward.policy.repairs.replace, volume_id, why)) {
        Start(*repair, Replace(link_, watcher_, volume_id, volume.name, "", in_vain));
      }
    } else if (steward.May(steward.policy.repairs.wake, volume_id, WhyWake())) {
      // One wake serves all volumes.
      if (!std::exchange(waking_, true)) Start(*repair, CountedWake(volume_id));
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
  core::Steward& steward = link_.steward;
  for (const Attachment& attachment : state.attachments) {
    const bool gone = members.Of(attachment.node_id, attachment.node) == Presence::kGone;
    // Had a collected allocation's claim been on a listed node, Nomad would have released it.
    if (IsClaimed(state, attachment, members.nodes, gone || !woken_in_vain)) continue;
    absl::Duration grace = gone ? absl::ZeroDuration() : kAttachmentGrace;
    if (!attachment.settled) {
      grace = std::max(grace, attachment.seen + steward.policy.settle_time - link_.Now());
    }
    const std::string key = absl::StrCat("attachment ", attachment.index, gone ? " gone" : "");
    Case* repair = Due(key, attachment.volume_id, grace);
    if (gone && !state.registrations.empty()) {
      cases_[key].space = state.registrations.front().name.space;
    }
    if (repair == nullptr) continue;
    const core::Why why = WhyDetach(members, attachment);
    if (steward.May(steward.policy.repairs.detach, attachment.volume_id, why)) {
      Start(*repair, Release(link_, watcher_, attachment, why));
    }
  }
}

// Notes the attachments that are older than the shim, and the nodes that were new to an attach.
async::Task<> Reconciler::Adopt(const ClusterSnapshot& snapshot) {
  std::vector<Attachment> notes;
  for (const auto& [id, state] : snapshot.volumes) {
    for (const Volume& volume : state.registrations) {
      for (const Allocation& claim : volume.claims) {
        const auto node = snapshot.nodes.find(claim.node_id);
        if (node == snapshot.nodes.end() || node->second.csi_id.empty()) continue;
        const Attachment* known = state.AttachmentTo(node->second.csi_id);
        const bool mounted = claim.state == "running" || claim.state == "unknown" ||
                             node->second.status != Node::Status::kReady;
        if (known == nullptr ? !mounted : !known->node_id.empty()) continue;
        Attachment& note = notes.emplace_back(known == nullptr ? Attachment() : *known);
        note.volume_id = id;
        note.node = node->second.csi_id;
        note.node_id = claim.node_id;
      }
    }
  }
  for (const Attachment& note : notes) {
    if (!lease_.IsHeld()) break;
    // If this fails, the next round finds the note missing again.
    (co_await link_.api.WriteVariable(link_.paths().Attachment(note.volume_id, note.node),
                                      Encode(note), note.index))
        .IgnoreError();
  }
}

async::Task<> Reconciler::ConsiderSaved() {
  const auto records = co_await link_.api.Variables(link_.paths().Saved());
  if (!records.ok()) co_return;
  for (const auto& [path, index] : *records) {
    const bool discard = Due(absl::StrCat("record ", index), "", kLeftoverGrace) != nullptr;
    Case* repair = Due(absl::StrCat("saved ", index), "", absl::ZeroDuration());
    if (repair != nullptr) Start(*repair, Resume(link_, path, discard));
  }
}

// A lease whose holder died stays until its node is next attached to, which may be never.
async::Task<> Reconciler::ConsiderLeases() {
  const auto leases = co_await link_.api.Variables(link_.paths().Leases());
  if (!leases.ok()) co_return;
  for (const auto& [path, index] : *leases) {
    Case* repair = Due(absl::StrCat("lease ", index), "", kLeftoverGrace);
    if (repair != nullptr) Start(*repair, Await(link_.api.DeleteVariable(path, index)));
  }
}

void Reconciler::CloseCases() {
  for (auto entry = cases_.begin(); entry != cases_.end();) {
    Case& repair = entry->second;
    if (std::exchange(repair.seen, false) || repair.busy) {
      ++entry;
      continue;
    }
    if (!repair.space.empty()) blocked_in_.insert(repair.space);
    entry = cases_.erase(entry);
  }
  if (link_.steward.policy.repairs.wake != Mode::kOn) return;
  for (const std::string& space : blocked_in_) {
    Case* repair = Due("blocked " + space, "", absl::ZeroDuration());
    if (repair != nullptr) Start(*repair, Evaluate(space));
  }
}

async::Task<absl::Status> Reconciler::Evaluate(std::string space) {
  blocked_in_.erase(space);
  const bool done = co_await Unblock(link_, space);
  if (done) {
    cases_["blocked " + space].pause = absl::ZeroDuration();
  } else {
    blocked_in_.insert(space);
  }
  co_return absl::OkStatus();
}

Reconciler::Case* Reconciler::Due(const std::string& key, const std::string& volume_id,
                                  absl::Duration grace) {
  const Case fresh = {.volume_id = volume_id, .due = link_.Now() + grace, .wakes_before = wakes_};
  Case& repair = cases_.try_emplace(key, fresh).first->second;
  repair.seen = true;
  return !repair.busy && link_.Now() >= repair.due ? &repair : nullptr;
}

void Reconciler::Start(Case& repair, async::Task<absl::Status> work) {
  repair.busy = true;
  link_.Spawn(Attempt(repair, std::move(work)));
}

async::Task<> Reconciler::Attempt(Case& repair, async::Task<absl::Status> work) {
  repair.obstacle = co_await work;
  if (!repair.obstacle.ok()) {
    link_.steward.Keep(repair.volume_id, core::Why("repair", base::Why(repair.obstacle)));
  }
  // What waits for something else to end should follow it closely.
  const bool waits = absl::IsFailedPrecondition(repair.obstacle);
  repair.pause = waits ? kFirstRepairPause
                       : core::Doubled(repair.pause, 2 * kFirstRepairPause, kLongestRepairPause);
  repair.due = link_.Now() + repair.pause;
  repair.busy = false;
  attempted_.Notify();
}

std::vector<std::string> Reconciler::Obstacles(const std::string& volume_id) const {
  std::vector<std::string> obstacles;
  for (const auto& [key, repair] : cases_) {
    if (repair.volume_id == volume_id && !repair.obstacle.ok()) {
      obstacles.push_back(base::Why(repair.obstacle));
    }
  }
  return obstacles;
}

}  // namespace shim::nomad
