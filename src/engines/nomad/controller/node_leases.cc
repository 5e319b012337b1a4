#include "engines/nomad/controller/node_leases.h"

#include "core/ledger/notes.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Level;
using core::Method;

constexpr absl::Duration kLeasePoll = absl::Seconds(1);
// Long enough for an election among Nomad's servers.
constexpr absl::Duration kStorePatience = absl::Seconds(2);
constexpr absl::Duration kStoreRetry = absl::Milliseconds(250);
// In a drain, call follows call, and each would wait for two writes of the lease. So a call leaves
// its lease to the next, for as long as the other controllers can well wait.
constexpr absl::Duration kTimeToFollow = absl::Milliseconds(200);
constexpr absl::Duration kLongestHold = absl::Seconds(2);

// By NoteKey: an attach that has no record. The prefix is part of the ledger's format.
constexpr core::Notes<core::Flag> kUnrecorded("unnoted ");

std::string NoteKey(const std::string& volume_id, const std::string& node) {
  return Key(volume_id) + " " + Key(node);
}

}  // namespace

async::Task<> NodeLeases::Begin(core::Operation& operation, const core::Request& request) {
  operation.waits_for = "its node's lease";
  const auto call = std::make_shared<LeasedCall>();
  call->volume_id = request.volume_id;
  if (calls_.contains(request.node_id)) {
    const std::shared_ptr<LeasedCall> last = calls_.at(request.node_id);
    last->followed.Resolve();
    co_await last->over;
    call->lease = last->lease;
    call->held_since = last->held_since;
  } else {
    call->lease = std::make_shared<Lease>(link_, link_.paths().Lease(request.node_id));
  }
  calls_[request.node_id] = call;

  const absl::Time began = link_.Now();
  const absl::Time limit = began + link_.policy.call_timeout + Lease::kLife;
  const std::function<bool()> wanted = [&] {
    return !operation.IsUnwanted() && link_.Now() < limit;
  };
  const bool was_sound = link_.Trouble(Need::kLeases).ok();
  absl::Status& taken = call->taken;
  if (!call->lease->IsHeld()) taken = link_.Trouble(Need::kLeases);
  if (link_.deployment.plugin.empty())
    taken = absl::FailedPreconditionError("the plugin has no ID yet");
  while (!link_.IsStalled() && !link_.deployment.plugin.empty() && !call->lease->IsHeld()) {
    co_await call->lease->Return();
    taken = co_await call->lease->Take(wanted, kLeasePoll);
    call->held_since = link_.Now();
    if (!absl::IsUnavailable(taken) || !was_sound || link_.Now() - began > kStorePatience) break;
    co_await async::Sleep(kStoreRetry);
  }
  if (operation.IsUnwanted()) co_return;
  if (taken.ok()) call->record = co_await ReadRecord(request.volume_id, request.node_id);
  if (request.method == Method::kAttach) co_await RecordAttach(request, *call);
}

absl::Status NodeLeases::CheckHeld(const std::string& node) const {
  const LeasedCall& call = *calls_.at(node);
  if (!call.taken.ok()) return base::Within("its node's lease cannot be taken", call.taken);
  return call.lease->IsHeld() ? absl::OkStatus()
                              : absl::AbortedError("its node's lease has run out");
}

// The record is all that ties a claim to a gone node, and says which secrets the volume has.
void NodeLeases::KeepRecordIfClaimed(const core::Detach& detach, const VolumeEvidence& evidence) {
  LeasedCall& call = *calls_.at(detach.node_id);
  if (!call.record || !IsClaimed(evidence.state, *call.record, evidence.nodes)) return;
  // It also lets Nomad's own detach pass, on whichever controller holds that back.
  call.release_record = link_.policy.hold_down_node_detach && !detach.node_gone.empty();
  call.keep_record = !evidence.nodes.contains(call.record->node_id);
}

async::Task<std::optional<Attachment>> NodeLeases::ReadRecord(std::string volume_id,
                                                              std::string node) {
  const auto read =
      co_await link_.api.ReadVariable(link_.paths().Attachment(volume_id, node), Block());
  if (!read.ok()) co_return std::nullopt;
  if (read->index == 0) co_return Attachment{.volume_id = volume_id, .node = node};
  const absl::StatusOr<Attachment> record = DecodeAttachment(*read);
  co_return record.ok() ? std::optional(*record) : std::nullopt;
}

async::Task<> NodeLeases::RecordAttach(const core::Request& request, LeasedCall& call) {
  if (call.record) {
    Attachment& record = *call.record;
    const std::shared_ptr<const ClusterView> view = watcher_.view();
    const Node* node = watcher_.MembershipOf(view->nodes).WithCsiId(record.node);
    Nodes newer;
    if (node == nullptr) {
      newer = (co_await watcher_.ListNodes(std::vector<std::string>())).value_or(Nodes());
      node = watcher_.MembershipOf(newer).WithCsiId(record.node);
    }
    if (node != nullptr) record.node_id = node->id;
    record.settled = record.released = false;
    record.secret_names = request.secret_names;
    const auto written = co_await link_.Write(record);
    record.index = written.value_or(0);
    if (!written.ok()) call.record.reset();
  }
  const std::string key = NoteKey(request.volume_id, request.node_id);
  call.record ? kUnrecorded.Erase(ledger_, key) : kUnrecorded.Set(ledger_, key);
}

void NodeLeases::End(const core::Request& request, const core::Answer& answer) {
  link_.Spawn(Conclude(request, answer, calls_.at(request.node_id)));
}

async::Task<> NodeLeases::Conclude(core::Request request, core::Answer answer,
                                   std::shared_ptr<LeasedCall> call) {
  const std::string path = link_.paths().Attachment(request.volume_id, request.node_id);
  const bool detached = request.method == Method::kDetach && answer.ok();
  if (detached) kUnrecorded.Erase(ledger_, NoteKey(request.volume_id, request.node_id));

  if (detached && call->release_record) {
    call->record->released = true;
    (co_await link_.Write(*call->record)).IgnoreError();
  } else if (call->record && call->record->index != 0) {
    Attachment& record = *call->record;
    const Attachment* seen = watcher_.view()->Of(record.volume_id).AttachmentTo(record.node);
    const bool had_time = seen != nullptr && seen->index == record.index &&
                          link_.Now() - seen->seen >= link_.policy.settle_time;
    if (request.method == Method::kAttach) {
      const core::Step* step = ledger_.Find(record.volume_id, Level::kAttached, record.node);
      record.settled = step == nullptr || step->may_land_until <= link_.Now();
      record.error = answer.ok() ? "" : Name(request.method) + ": " + core::Describe(answer);
      (co_await link_.Write(record)).IgnoreError();
    } else if (detached && !call->keep_record && (record.settled || had_time)) {
      (co_await link_.api.DeleteVariable(path, record.index)).IgnoreError();
    }
  }
  // Older versions spread their calls over the controllers.
  const bool offered = call->lease->IsHeld() && link_.Now() - call->held_since < kLongestHold &&
                       CallsOneAtATime(watcher_.view()->nodes);
  if (offered) co_await call->followed.Within(kTimeToFollow);
  if (!offered || !call->followed.ready()) co_await call->lease->Return();
  calls_.erase(request.node_id);
  call->over.Resolve();
}

async::Task<> NodeLeases::Finish() {
  while (!calls_.empty()) {
    const async::Future<> over = calls_.begin()->second->over;
    co_await over;
  }
}

async::Task<> NodeLeases::Reconcile() {
  const std::shared_ptr<const ClusterView> view = watcher_.view();
  std::map<std::string, Attachment> missing;  // By key, for an order that does not vary.
  for (const auto& [id, volume] : ledger_.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level != Level::kAttached || step.undone()) continue;
      const std::string key = NoteKey(id, step.place);
      if (view->Of(id).AttachmentTo(step.place) == nullptr || kUnrecorded.Has(ledger_, key)) {
        missing[key] = {.volume_id = id, .node = step.place, .settled = !step.uncertain()};
      }
    }
  }
  for (auto& [key, record] : missing) {
    const VolumeState& state = view->Of(record.volume_id);
    if (kUnrecorded.Has(ledger_, key)) {
      co_await RecordLate(record);
    } else if (view->has_records && ledger_.IsKept() && link_.operations.IsIdle(record.volume_id) &&
               history_.QuietSince(record.volume_id, record.node, view->asked) &&
               state.AttachmentTo(record.node) == nullptr &&
               !IsClaimed(state, record, view->nodes)) {
      ledger_.Drop(record.volume_id, Level::kAttached, record.node);
    }
  }
}

// It waits for nothing but its own call, since this shim may not live to write it later.
async::Task<> NodeLeases::RecordLate(Attachment record) {
  const std::string key = NoteKey(record.volume_id, record.node);
  const std::optional<Attachment> older = co_await ReadRecord(record.volume_id, record.node);
  const auto call = calls_.find(record.node);
  const bool under_way = call != calls_.end() && call->second->volume_id == record.volume_id;
  if (!older || under_way || !kUnrecorded.Has(ledger_, key)) co_return;
  // An older record may name other secrets than this attach had, so it is written over.
  const Node* node = watcher_.MembershipOf(watcher_.view()->nodes).WithCsiId(record.node);
  record.node_id = node == nullptr ? older->node_id : node->id;
  record.index = older->index;
  if ((co_await link_.Write(record)).ok()) kUnrecorded.Erase(ledger_, key);
}

}  // namespace shim::nomad
