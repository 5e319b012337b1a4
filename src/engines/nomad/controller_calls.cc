#include "engines/nomad/controller_calls.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/text.h"
#include "core/rules/attach.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Code;

// Nomad gives a call two minutes.
constexpr absl::Duration kRetryWhileBusy = absl::Seconds(60);
constexpr absl::Duration kRetryWhileFailing = absl::Seconds(8);

// An allocation's last status can reach the servers just after its detach.
constexpr absl::Duration kStatusLag = absl::Seconds(2);
constexpr absl::Duration kStatusPoll = absl::Milliseconds(200);

absl::Duration RetryTimeFor(Code code) {
  switch (code) {
    case Code::kUnavailable:
    case Code::kAborted:
    case Code::kDeadlineExceeded:
    case Code::kCancelled:
      return kRetryWhileBusy;
    // Plugins use these for a throttled cloud API as well as for what will never work.
    case Code::kInternal:
    case Code::kUnknown:
    case Code::kResourceExhausted:
      return kRetryWhileFailing;
    default:
      return absl::ZeroDuration();
  }
}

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
// attachments that no shim has noted.
async::Task<bool> ClearTheWay(Link& link, Watcher& watcher, core::Operation& operation,
                              const std::string& refusal) {
  core::Steward& steward = link.steward;
  const std::string& volume_id = operation.request.volume_id;
  if (steward.policy.repairs.detach == core::Mode::kOff || link.IsStalled()) co_return false;
  const auto evidence = co_await GatherEvidence(link, watcher, volume_id);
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
  if (std::none_of(suspects.begin(), suspects.end(), elsewhere)) {
    steward.Keep(volume_id,
                 core::Why("stale-attachment",
                           "an attach is refused, and no other attachment is known; if a node that "
                           "is gone has it, run release with --node-gone and its CSI ID"));
  }
  bool detached = false;
  const Membership members = watcher.MembershipOf(evidence->nodes);
  for (const Attachment& suspect : suspects) {
    if (!elsewhere(suspect)) continue;
    core::Why why = WhyDetach(members, suspect);
    const absl::Status unused = co_await CheckUnused(link, members, evidence->state, suspect.node);
    if (!unused.ok()) {
      steward.Keep(volume_id, core::Why(why.cause, "an attach is refused, and the volume stays " +
                                                       ("where it is: " + base::Why(unused))));
      continue;
    }
    why.reason += ", and an attach elsewhere is refused";
    if (!steward.May(steward.policy.repairs.detach, volume_id, why)) continue;
    const Answer answer =
        co_await steward.Send(operation, core::DetachRequest(volume_id, suspect.node), why);
    detached = detached || answer.ok();
  }
  co_return detached;
}

}  // namespace

async::Task<Answer> Attach(Link& link, Watcher& watcher, core::Operation& operation,
                           core::Request request) {
  core::Steward& steward = link.steward;
  Answer answer = co_await steward.Send(operation, request);
  const absl::Time first_answer = link.Now();
  bool looked = false;
  while (!answer.ok() && !operation.callers.empty() && !steward.finishing) {
    core::Why why("attach-retry", "this error would fail the allocation, and may pass");
    bool cleared = false;
    if (MayMeanAttachedElsewhere(request, answer.code) && !std::exchange(looked, true)) {
      cleared = co_await ClearTheWay(link, watcher, operation, answer.message);
    }
    if (cleared) {
      why.reason = "the attachment that was in its way is undone";
    } else if (link.Now() - first_answer >= RetryTimeFor(answer.code)) {
      break;
    }
    why.still_holds = [&operation] { return !operation.callers.empty(); };
    answer = co_await steward.Send(operation, request, why);
  }
  co_return answer;
}

async::Task<Answer> Detach(Link& link, Watcher& watcher, core::Operation& operation,
                           core::Request request) {
  core::Steward& steward = link.steward;
  operation.waits_for = "its allocation to end";
  while (steward.policy.repairs.guard == core::Mode::kOn && !link.IsStalled() &&
         !operation.IsUnwanted()) {
    const auto found = co_await FindOccupant(link, watcher, request.volume_id, request.node_id);
    const std::optional<Occupant> occupant = found.value_or(std::nullopt);
    if (occupant && occupant->shares_storage) {
      const core::Why why("guard", "left attached, because " + Mention(occupant->allocation) +
                                       " uses it there under another registration");
      co_return steward.Say(request, Answer(), why);
    }
    if (!occupant || link.Now() - operation.since >= kStatusLag) break;
    co_await async::Sleep(kStatusPoll);
  }
  co_return co_await core::Detach(steward, operation, request);
}

async::Task<absl::Status> DetachFrom(Link& link, std::string volume_id, std::string node,
                                     core::Why why) {
  why.still_holds = [&link] { return !link.steward.finishing; };
  core::Operation operation(link.steward, core::DetachRequest(volume_id, node),
                            core::Origin::kShim);
  co_await operation.Wait();
  const Answer answer = co_await link.steward.Send(operation, operation.request, why);
  if (answer.ok()) co_return absl::OkStatus();
  co_return absl::UnavailableError("cannot detach it from node " + node + ": " +
                                   core::Describe(answer));
}

core::Why WhyDetach(const Membership& members, const Attachment& attachment) {
  const std::string name = members.NameOf(attachment.node_id, attachment.node);
  if (members.Of(attachment.node_id, attachment.node) == Presence::kGone) {
    return {"node-gone", "node " + name + " is gone"};
  }
  return {"stale-attachment", "nothing on node " + name + " uses it"};
}

}  // namespace shim::nomad
