#include "engines/nomad/controller/controller_calls.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "core/ports/plugin.h"
#include "core/rules/attach.h"
#include "engines/nomad/state/retry.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Code;

// An allocation's last status can reach the servers just after its detach.
constexpr absl::Duration kStatusLag = absl::Seconds(2);
constexpr absl::Duration kStatusPoll = absl::Milliseconds(200);
constexpr absl::Duration kHeldDetachPause = absl::Seconds(1);

bool MayMeanAttachedElsewhere(const core::Request& request, Code code) {
  return core::IsSingleNode(request.access) &&
         (code == Code::kFailedPrecondition || code == Code::kAlreadyExists ||
          code == Code::kInternal || code == Code::kUnknown);
}

bool HasWord(const std::string& text, const std::string& word) {
  const auto joins = [&](size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '-');
  };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!joins(at - 1) && !joins(at + word.size())) return true;
  }
  return false;
}

// Whether anything was detached. CSI asks a plugin to name the node in its refusal, which finds
// attachments that no shim has recorded.
async::Task<bool> ClearTheWay(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                              core::Operation& operation, const std::string& refusal) {
  const std::string& volume_id = operation.request.volume_id;
  if (link.policy.repairs.detach == core::Mode::kOff || link.IsStalled()) co_return false;
  const auto evidence = co_await GatherEvidence(watcher, volume_id);
  if (!evidence.ok()) co_return false;
  std::vector<Attachment> suspects = evidence->state.attachments;
  for (const auto& [id, node] : evidence->nodes) {
    if (!node.csi_id.empty() && HasWord(refusal, node.csi_id) &&
        evidence->state.AttachmentTo(node.csi_id) == nullptr) {
      suspects.push_back({.volume_id = volume_id, .node = node.csi_id, .node_id = id});
    }
  }

  const auto elsewhere = [&](const Attachment& one) {
    return one.node != operation.request.node_id;
  };
  if (std::ranges::none_of(suspects, elsewhere)) {
    link.tracer.Kept(
        volume_id,
        core::Reason("stale-attachment",
                     "an attach is refused, and no other attachment is known; if a node that "
                     "is gone has it, run release with --node-gone and its CSI ID"));
  }
  bool detached = false;
  const Membership members = watcher.MembershipOf(evidence->nodes);
  for (const Attachment& suspect : suspects) {
    if (!elsewhere(suspect)) continue;
    core::Reason why = WhyDetach(members, suspect);
    const absl::Status unused = co_await CheckUnused(link, members, evidence->state, suspect.node);
    if (!unused.ok()) {
      link.tracer.Kept(volume_id,
                       core::Reason(why.cause, "an attach is refused, and the volume stays " +
                                                   ("where it is: " + base::Why(unused))));
      continue;
    }
    why.text += ", and an attach elsewhere is refused";
    if (!link.tracer.Permits(link.policy.repairs.detach, volume_id, why)) continue;
    const Answer answer =
        co_await attaches.caller.Send(operation, core::DetachRequest(volume_id, suspect.node), why);
    detached = detached || answer.ok();
  }
  co_return detached;
}

// Before 1.10, a collected allocation's claim with no record is dropped, as if its node were gone.
async::Task<> RecordIfMissing(Link& link, const Watcher& watcher, const core::Request& detach) {
  const std::shared_ptr<const ClusterView> view = watcher.view();
  const VolumeState& state = view->Of(detach.volume_id);
  const Node* node = watcher.MembershipOf(view->nodes).WithCsiId(detach.node_id);
  if (node == nullptr || node->status != Node::Status::kReady || !watcher.IsFresh()) co_return;
  const Attachment record = {detach.volume_id, detach.node_id, node->id};
  if (!ReleasesGoneClaims(view->nodes) && state.AttachmentTo(record.node) == nullptr &&
      IsClaimed(state, record, view->nodes))
    (co_await link.Write(record)).IgnoreError();
}

}  // namespace

async::Task<Answer> Attach(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                           core::Operation& operation, core::Request request) {
  // Nomad sets it for every read claim, and some plugins refuse what they have not offered.
  const absl::StatusOr<core::PluginFacts> facts = co_await attaches.plugin.Facts();
  request.clear_read_only = facts.ok() && !facts->attaches_read_only;
  Answer answer = co_await attaches.caller.Send(operation, request);
  const absl::Time first_answer = link.Now();
  bool looked = false;
  while (!answer.ok() && operation.HasCaller() && !link.operations.stopping) {
    core::Reason why("attach-retry", "this error would fail the allocation, and may pass");
    bool cleared = false;
    if (MayMeanAttachedElsewhere(request, answer.code) && !std::exchange(looked, true)) {
      cleared = co_await ClearTheWay(link, watcher, attaches, operation, answer.message);
    }
    if (cleared) {
      why.text = "the attachment that was in its way is undone";
    } else if (link.Now() - first_answer >= RetryTimeFor(answer.code)) {
      break;
    }
    const core::SendOptions options = {why, [&operation] { return operation.HasCaller(); }};
    answer = co_await attaches.caller.SendWith(operation, request, options);
  }
  co_return answer;
}

async::Task<Answer> Detach(Link& link, Watcher& watcher, Guard& guard, const Outages& outages,
                           const core::AttachRule& attaches, core::Operation& operation,
                           core::Request request) {
  co_await RecordIfMissing(link, watcher, request);
  // Nomad asks without end, and all of the plugin's attaches wait while it does. So this refusal
  // does without the lease and the growing pause.
  const std::shared_ptr<const ClusterView> view = watcher.view();
  const absl::Status held =
      guard.CheckNotCutOff(view->Of(request.volume_id), view->nodes, request.node_id);
  if (!held.ok() && watcher.IsFresh()) {
    if (outages.MayEndClaim(view->Of(request.volume_id), request.node_id)) {
      co_return link.tracer.Answered(
          request, Answer(),
          {"failover",
           "left attached until its failover, so that the next allocation can claim it"});
    }
    if (!ReleasesWithCare(view->nodes)) co_await async::Sleep(kHeldDetachPause);
    link.tracer.Kept(request.volume_id, core::Reason("guard", base::Why(held)));
    co_return core::Refusal(held.code(), "csi-shim: " + base::Why(held));
  }

  // The guard asks afresh in any case, so this wait is only for a user that the view still shows.
  const VolumeState& seen = view->Of(request.volume_id);
  const bool may_be_used = !watcher.IsFresh() || seen.registrations.size() != 1 ||
                           seen.MountOn(request.node_id) != nullptr ||
                           FindOccupant(seen, view->nodes, request.node_id);
  operation.waits_for = "its allocation to end";
  while (may_be_used && link.policy.repairs.guard == core::Mode::kOn && !link.IsStalled() &&
         !operation.IsUnwanted()) {
    const auto evidence = co_await GatherEvidence(watcher, request.volume_id);
    const auto found = co_await guard.FindUser(evidence, request.node_id);
    const std::optional<Objection> user = found.value_or(std::nullopt);
    if (user && user->shares_storage) {
      const core::Reason why(
          "guard", "left attached, because " + user->text + " under another registration");
      co_return link.tracer.Answered(request, Answer(), why);
    }
    if (!user || link.Now() - operation.since >= kStatusLag) break;
    co_await async::Sleep(kStatusPoll);
  }
  co_return co_await attaches.Detach(operation, request);
}

async::Task<absl::Status> DetachFrom(const core::AttachRule& attaches, std::string volume_id,
                                     std::string node, core::Reason why) {
  const Answer answer = co_await attaches.DetachUnused(volume_id, node, why);
  if (answer.ok()) co_return absl::OkStatus();
  co_return absl::UnavailableError("cannot detach it from node " + node + ": " +
                                   core::Describe(answer));
}

core::Reason WhyDetach(const Membership& members, const Attachment& attachment) {
  const std::string name = members.NameOf(attachment.node_id, attachment.node);
  if (members.Of(attachment.node_id, attachment.node) == Presence::kGone) {
    return {"node-gone", "node " + name + " is gone"};
  }
  return {"stale-attachment", "nothing on node " + name + " uses it"};
}

}  // namespace shim::nomad
