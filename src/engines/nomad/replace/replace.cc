#include "engines/nomad/replace/replace.h"

#include <algorithm>

#include "engines/nomad/controller/controller_calls.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

constexpr char kReplaceCause[] = "replace";

async::Task<absl::Status> Rehearse(Link& link, const SavedVolume& saved) {
  const VolumeName name = RehearsalName(saved.name());
  const absl::Status registered = co_await link.api.Register(name, saved.spec, saved.withheld);
  if (!registered.ok()) co_return registered;
  const auto copy = co_await link.api.ReadVolume(name);
  // If this fails, the reconciler removes it later.
  (co_await link.api.Deregister(name, /*force=*/false)).IgnoreError();
  if (!copy.ok()) co_return copy.status();
  if (!copy->has_value() || (*copy)->spec != saved.spec ||
      (*copy)->has_mount_flags != saved.withheld.mount_flags) {
    co_return absl::DataLossError("Nomad would not keep every field of it");
  }
  co_return absl::OkStatus();
}

bool IsUnchanged(const Volume& now, const Volume& judged) {
  const auto was_judged = [&](const Allocation& claim) {
    return std::ranges::count(judged.claims, claim.id, &Allocation::id) > 0;
  };
  return now.created == judged.created && now.spec == judged.spec &&
         std::ranges::all_of(now.claims, was_judged);
}

// From the first write on, any shim can finish this. The record stays behind whenever a
// deregistration, this one or an earlier one, may still be on its way.
async::Task<absl::Status> Swap(Link& link, const Volume& judged, const SavedVolume& saved) {
  const std::string path = link.paths().Saved(saved.name());
  const auto earlier = co_await link.api.ReadVariable(path, Block());
  if (!earlier.ok()) co_return earlier.status();
  if (const auto other = DecodeSavedVolume(*earlier); earlier->index != 0 && !other.ok()) {
    co_return base::Within("the Variable " + path, other.status());
  }
  const auto now = co_await link.api.ReadVolume(saved.name());
  if (!now.ok()) co_return now.status();
  if (!now->has_value() || !IsUnchanged(**now, judged)) {
    co_return absl::AbortedError("its registration changed meanwhile");
  }
  const auto record = co_await link.api.WriteVariable(path, Encode(saved), earlier->index);
  if (!record.ok()) co_return record.status();

  const absl::Status removed = co_await link.api.Deregister(saved.name(), /*force=*/true);
  const absl::Status restored = co_await PutBack(link, saved);
  if (!restored.ok()) co_return restored;
  if (removed.ok() && earlier->index == 0)
    (co_await link.api.DeleteVariable(path, *record)).IgnoreError();
  co_return removed;
}

}  // namespace

// Each attach renews its record, and a registration cannot change while it is claimed.
Withheld WithheldOf(const Volume& volume, const VolumeState& state,
                    const std::vector<std::string>& nodes) {
  Withheld withheld = {volume.name, volume.csi_id, std::nullopt, volume.has_mount_flags};
  if (state.registrations.size() > 1) return withheld;  // The attach may have been another's.
  uint64_t latest = 0;
  for (const std::string& node : nodes) {
    const Attachment* record = state.AttachmentTo(node);
    if (record == nullptr || record->index < latest) continue;
    latest = record->index;
    withheld.secret_names = record->secret_names;
  }
  return withheld;
}

async::Task<absl::Status> Replace(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                  std::string volume_id, VolumeName name, std::string declared_gone,
                                  bool woken_in_vain) {
  const auto evidence = co_await GatherEvidence(watcher, volume_id);
  if (!evidence.ok()) co_return evidence.status();
  const VolumeState& state = evidence->state;
  const auto volume = std::ranges::find(state.registrations, name, &Volume::name);
  if (volume == state.registrations.end()) co_return absl::OkStatus();
  const Membership members = watcher.MembershipOf(evidence->nodes, declared_gone);
  const Verdict verdict = Judge(*volume, state.attachments, members, link.attaches, woken_in_vain);
  if (verdict.kind != Verdict::Kind::kPinned) co_return absl::OkStatus();

  const SavedVolume saved = {volume->spec, WithheldOf(*volume, state, verdict.gone_nodes)};
  const absl::Status rehearsed = co_await Rehearse(link, saved);
  if (!rehearsed.ok()) {
    std::string why = "its registration cannot be replaced: " + base::Why(rehearsed);
    for (const auto& [id, node] : members.nodes) {
      if (ReleasesGoneClaims(members.nodes) && members.IsDeclaredGone(id, node.csi_id))
        why += "; or have Nomad forget that node: " + Purge(id);
    }
    co_return absl::Status(rehearsed.code(), why);
  }

  // `release` and a failover have done their own detaching.
  for (const std::string& node : verdict.gone_nodes) {
    const core::Reason why("node-gone", "node " + node + " is gone");
    if (!declared_gone.empty() ||
        !link.tracer.Permits(link.policy.repairs.detach, volume_id, why)) {
      continue;
    }
    const absl::Status detached = co_await DetachFrom(attaches, volume_id, node, why);
    if (!detached.ok()) co_return detached;
  }
  if (link.operations.stopping) co_return absl::CancelledError("the shim is stopping");

  const absl::Status swapped = co_await Swap(link, *volume, saved);
  link.tracer.Repaired(volume_id,
                       core::Reason(kReplaceCause, "replacing the registration " + name.ToString() +
                                                       ", to end the claim of a node that is gone"),
                       swapped);
  if (!swapped.ok() || link.policy.repairs.detach != core::Mode::kOn) co_return swapped;
  for (const std::string& node : verdict.gone_nodes) {
    const Attachment* record = state.AttachmentTo(node);
    if (record == nullptr || !record->settled) continue;
    (co_await link.api.DeleteVariable(link.paths().Attachment(volume_id, node), record->index))
        .IgnoreError();
  }
  co_return absl::OkStatus();
}

async::Task<absl::Status> PutBack(Link& link, SavedVolume saved) {
  const auto present = co_await link.api.ReadVolume(saved.name());
  if (!present.ok() || present->has_value()) co_return present.status();
  const absl::Status registered =
      co_await link.api.Register(saved.name(), saved.spec, saved.withheld);
  link.tracer.Repaired(saved.withheld.csi_id,
                       core::Reason(kReplaceCause, "registering " + saved.name().ToString() +
                                                       " from its saved record"),
                       registered);
  if (registered.ok()) co_await Unblock(link, saved.name().space);
  co_return registered;
}

async::Task<bool> Unblock(Link& link, std::string space) {
  const absl::Status evaluated = co_await link.api.EvaluateBlocked(space);
  link.Report(Need::kEvaluating, evaluated);
  co_return evaluated.ok();
}

}  // namespace shim::nomad
