#include "engines/swarm/calls/grant_check.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "core/ledger/notes.h"
#include "core/model/places.h"
#include "core/ports/host.h"

namespace shim::swarm {
namespace {

// The grants under which this node has, or last had, a volume: the attach's, and those by query.
struct TakenGrants {
  std::string record;  // Swarm's ID of the volume. Another swarm's terms begin anew.
  std::set<std::string> tokens;
  bool spent = false;

  std::string Encode() const {
    return absl::StrCat(record, spent ? " spent " : " valid ", absl::StrJoin(tokens, " "));
  }
  static TakenGrants Decode(const std::string& text) {
    std::vector<std::string> words = absl::StrSplit(text, ' ');
    words.resize(std::max<size_t>(words.size(), 2));
    return {words[0], {words.begin() + 2, words.end()}, words[1] == "spent"};
  }
};

// By CSI ID, for as long as the ledger knows the volume. The number is the note's format.
constexpr core::Notes<TakenGrants> kGrants("swarm/grant/1/");

std::string TokenIn(const core::Request& request) {
  const auto found = request.own_keys.find(core::kGrantKey);
  return found == request.own_keys.end() ? "" : found->second;
}

}  // namespace

async::Task<std::optional<core::Answer>> GrantCheck::Admit(core::Request& request) {
  if (watcher_ == nullptr) co_return std::nullopt;
  const std::string& id = request.volume_id;
  const std::string token = TokenIn(request);
  const core::Reason why(
      "grant", std::string("not mounted until the leader's shim grants it, as ") +
                   (!token.empty()
                        ? "this node has let it go and Swarm may be detaching it"
                        : "Swarm's attach brought no grant and another node may have the volume"));
  bool admitted = !token.empty() && Take(request, {token});
  if (!admitted) {
    const bool has_it = co_await HasIt(request);
    admitted = has_it || !core_.tracer.Permits(core_.policy.repairs.guard, id, why);
    const bool current = admitted || co_await watcher_->Look();
    const auto grant = watcher_->requests().grants.find(VolumeAt(core::PlaceOf(request)));
    if (current && grant != watcher_->requests().grants.end())
      admitted = Take(request, grant->second) || admitted;
  }
  if (admitted) {
    if (!request.has_publish_context && contexts_.contains(id))
      request.publish_context = contexts_[id];
    co_return std::nullopt;
  }
  const core::Answer refusal = core_.tracer.Refused(request, core::Code::kFailedPrecondition, why);
  // Swarm may go on retrying a spent grant for no task, so that is no failure to report.
  if (token.empty()) core_.history.Record(request, refusal);
  // The note has to outlast those retries.
  if (kGrants.Get(core_.ledger, id).value_or(TakenGrants()).tokens.contains(token))
    core_.ledger.Edit(id);
  co_return refusal;
}

// A node that has the volume is never disturbed. A ledger that has missed writes may be wrong
// there, and a failed unpublish leaves an uncertain step even on a node that never had it.
async::Task<bool> GrantCheck::HasIt(const core::Request& request) const {
  const std::vector<core::Step> steps =
      core_.ledger.Steps(request.volume_id, core::Level::kPublished);
  for (const core::Step& step : steps) {
    if (VolumeAt(step.place) != VolumeAt(core::PlaceOf(request))) continue;
    if (!core_.ledger.was_behind() && !step.uncertain()) co_return true;
    const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
    co_return table&& core::IsMounted(*table, step.place);
  }
  co_return false;
}

// A former leader's grant that comes late is as void as a spent one.
bool GrantCheck::Take(const core::Request& request, const Grant& grant) {
  const std::string& id = request.volume_id;
  TakenGrants taken = kGrants.Get(core_.ledger, id).value_or(TakenGrants());
  const std::string record = VolumeAt(core::PlaceOf(request));
  if (taken.record != record) taken = {record};
  const auto voids = [&](const std::string& token) {
    return token == grant.token || Grant{token}.term() > grant.term();
  };
  if (taken.spent && std::ranges::any_of(taken.tokens, voids)) return false;
  if (taken.spent) taken = {record};
  taken.tokens.insert({grant.token, TokenIn(request)});
  taken.tokens.erase("");
  kGrants.Set(core_.ledger, id, taken);
  if (grant.publish_context) contexts_[id] = *grant.publish_context;
  return true;
}

void GrantCheck::GiveBack(const std::string& csi_id) {
  core::Ledger& ledger = core_.ledger;
  contexts_.erase(csi_id);
  for (const std::string& id : kGrants.Keys(ledger)) {
    if (ledger.Find(id) == nullptr) kGrants.Erase(ledger, id);
  }
  if (const std::optional<TakenGrants> taken = kGrants.Get(ledger, csi_id))
    kGrants.Set(ledger, csi_id, {taken->record, taken->tokens, /*spent=*/true});
}

}  // namespace shim::swarm
