#include "engines/swarm/calls/volume_calls.h"

#include "core/ports/plugin.h"
#include "engines/swarm/calls/withhold.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {

using core::Answer;
using core::Code;
using core::Request;

namespace {

// The saved copy is discarded only on a later view, in which the new record has its disk.
bool AwaitsNewRecord(const ClusterView* view, const std::string& name) {
  const Volume* record = view == nullptr ? nullptr : view->VolumeNamed(name);
  return record != nullptr && record->csi_id.empty() && view->leads() && view->IsSaved(name);
}

}  // namespace

async::Task<Answer> VolumeCalls::Create(core::Operation& operation, Request request) const {
  if (IsSentinel(request.name)) {
    if (watcher_ != nullptr) {
      const auto awaited = watcher_->state().creates_with_secrets.find(request.name);
      if (awaited != watcher_->state().creates_with_secrets.end())
        awaited->second.Resolve(request.wire);
    }
    Answer made = {.volume = {.id = request.name}};
    co_return core_.tracer.Answered(request, std::move(made),
                                    {"wake", "this volume is the shim's own"});
  }
  if (watcher_ != nullptr && kSaved.Has(core_.ledger, request.name)) {
    // Swarm creates one at a time, so a poll for each would hold up all the others.
    std::shared_ptr<const ClusterView> view = watcher_->view();
    if (!AwaitsNewRecord(view.get(), request.name)) view = co_await watcher_->Fresh();
    if (view) {
      for (const Saved& saved : *view->cluster.saved) {
        if (saved.name != request.name || !saved.readable) continue;
        co_return core_.tracer.Answered(
            request, {.volume = saved.answer},
            {"replace", "this is the new record of a volume that exists"});
      }
    }
    if (kSaved.Has(core_.ledger, request.name)) {
      co_return Withhold(core_, request, Code::kUnavailable,
                         {"replace", "the saved record of " + request.name + " cannot be read"});
    }
  }
  // Left to itself, a plugin may choose a zone in which the swarm has no node.
  if (!core_.policy.ignore_topology) {
    const core::Segments here = (co_await core_.plugin.NodeTopology()).value_or(core::Segments());
    if (!here.empty()) request.preferred = {here};
  }
  if (watcher_ == nullptr) co_return co_await core_.creates.Create(operation, std::move(request));
  const Answer answer = co_await provisioning_->Create(operation, std::move(request));
  // Its record may have to be replaced, which is best done before a task is given it.
  if (answer.ok()) watcher_->Hurry();
  co_return answer;
}

std::optional<Answer> VolumeCalls::ScreenDelete(const Request& request) const {
  if (IsSentinel(request.volume_id))
    return core_.tracer.Answered(request, Answer(), {"wake", "this volume is the shim's own"});
  for (const std::string& name : kSaved.Keys(core_.ledger)) {
    if (watcher_ == nullptr || kSaved.Get(core_.ledger, name) != request.volume_id) continue;
    return Withhold(core_, request, Code::kUnavailable,
                    {"replace", "not deleted while a saved record could bring it back"});
  }
  kNamelessSettled.Erase(core_.ledger, request.volume_id);
  if (watcher_ != nullptr) return std::nullopt;
  if (!core_.ledger.opened().ready()) {
    return Withhold(core_, request, Code::kUnavailable,
                    {"provision", "not deleted until the ledger shows whether it is to be kept"});
  }
  if (!kKept.Has(core_.ledger, request.volume_id)) return std::nullopt;
  return core_.tracer.Answered(request, Answer(),
                               {"provision",
                                "the disk is kept; to get it back, wrap the plugin with the "
                                "Docker socket, and import " +
                                    request.volume_id});
}

}  // namespace shim::swarm
