#include "engines/swarm/named/records.h"

#include "core/ports/plugin.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kLocatePatience = absl::Seconds(8);

// The oldest, so that all passes go by the same options. A claim has none.
const NamedUse* FirstAsker(const std::vector<NamedUse>& uses) {
  const NamedUse* first = nullptr;
  for (const NamedUse& use : uses) {
    if (use.task->wanted && use.task->container.empty() &&
        (first == nullptr || use.task->created < first->task->created)) {
      first = &use;
    }
  }
  return first;
}

// Nothing while that node is being asked. A volume in another zone would be of no use to a task
// that cannot move.
std::optional<core::Segments> PlaceOf(ReconcilePass& pass, const std::string& node_id) {
  if (pass.policy.ignore_topology || pass.policy.repairs.query != core::Mode::kOn)
    return core::Segments();
  if (const core::Segments* known = pass.view.TopologyOf(node_id)) return *known;
  const auto own = pass.services.plugin.NodeTopology();
  if (own.ready()) {
    core::Segments here = own.value().value_or(core::Segments());
    if (here.empty() || node_id == pass.view.self.node_id) return here;
    pass.requests.try_emplace(node_id);
  }
  pass.Expect();
  return std::nullopt;
}

absl::Status Create(ReconcilePass& pass, const std::string& name, const NamedUse& asker) {
  RETURN_IF_ERROR(CheckNameFree(pass.ledger, pass.view, name));
  ASSIGN_OR_RETURN(VolumeSpec spec, CheckOptions(pass.services.plugin, asker.mount->options));
  const std::optional<core::Segments> place = PlaceOf(pass, asker.task->node_id);
  if (!place && !pass.Lasted("locate " + name, kLocatePatience)) return absl::OkStatus();
  if (!place) {
    return absl::UnavailableError("the shim on node " + pass.NodeName(asker.task->node_id) +
                                  " has yet to say where that is: run csi-shim doctor there");
  }
  const std::string key = "create " + name;
  pass.Repair(key, core::Mode::kOn, "",
              {"provision", "creating the cluster volume " + name + ", which a task asks for"},
              Store(pass.api, NewRecord{name, std::move(spec), *place}));
  absl::Status last = pass.state.scheduler.ErrorOf(key);
  if (!absl::IsAlreadyExists(last)) return last;
  return absl::AlreadyExistsError("another plugin has a cluster volume of that name");
}

// A mistake in its options would otherwise outlast their correction.
void RemoveIfOutdated(ReconcilePass& pass, const Volume& volume,
                      const std::vector<NamedUse>& uses) {
  const auto asks_for_it = [&](const NamedUse& use) {
    const absl::StatusOr<VolumeSpec> spec = ParseSpec(use.mount->options);
    return use.task->wanted && spec.ok() && spec->parameters == volume.options &&
           spec->size == volume.asked_size && Differences(use.mount->options, volume, 0).empty();
  };
  const auto* failure = pass.history.FailureOf({.name = volume.name});
  const core::Creation* creation = pass.ledger.FindCreation(volume.name);
  if (failure == nullptr || (creation != nullptr && !creation->volume_id.empty()) ||
      pass.view.IsSaved(volume.name) || std::ranges::any_of(uses, asks_for_it) ||
      !pass.Lasted("outdated " + volume.id, kSettled)) {
    return;
  }
  pass.Repair("outdated " + volume.id, core::Mode::kOn, "",
              {"provision", "removing the cluster volume " + volume.name +
                                ", which the plugin has not created, as its options have changed"},
              Remove(pass.api, Kind::kVolume, volume.id));
}

void RemoveOrphanedClaims(ReconcilePass& pass) {
  for (const ContainerClaim& claim : *pass.view.cluster.claims) {
    const Node* node = pass.view.FindNode(claim.node_id);
    const std::string key = "claim " + claim.config_id;
    if ((node != nullptr && node->manager) || !pass.Lasted(key, absl::Seconds(10))) continue;
    pass.Repair(key, core::Mode::kOn, "",
                {"holder", "removing a claim to " + claim.volume + ", whose node is no manager"},
                Remove(pass.api, Kind::kConfig, claim.config_id));
  }
}

}  // namespace

absl::StatusOr<VolumeSpec> CheckOptions(core::Plugin& plugin, const core::Context& options) {
  ASSIGN_OR_RETURN(VolumeSpec spec, ParseSpec(options));
  const std::string wrong = plugin.AsReceived(spec.RequestFor("any")).wrong_option;
  if (wrong.empty()) return spec;
  return absl::InvalidArgumentError(wrong);
}

absl::Status CheckNameFree(const core::Ledger& ledger, const ClusterView& view,
                           const std::string& name) {
  if (view.IsSaved(name) || kSaved.Has(ledger, name))
    return absl::UnavailableError("the shim is mending its record");
  if (kHostNames.Has(ledger, name))
    return absl::UnavailableError("node " + view.self.name + " has it from before the swarm");
  for (const NamedUse& use : view.NamedUsesOf(name)) {
    const auto has_lost_it = [&](const core::Failover& one) {
      return one.node_id == use.task->node_id && one.fenced() && !one.over();
    };
    if (use.task->progress == Progress::kRunning &&
        std::ranges::none_of(*view.cluster.failovers, has_lost_it)) {
      return absl::FailedPreconditionError("its record was removed by force, and " +
                                           view.NameOf(*use.task) + " still has its disk");
    }
  }
  return absl::OkStatus();
}

void ReconcileNamedRecords(ReconcilePass& pass) {
  pass.state.named.uncreatable.clear();
  for (const auto& [name, uses] : pass.view.named_uses()) {
    const NamedUse* asker = FirstAsker(uses);
    const Volume* volume = pass.view.VolumeNamed(name);
    if (asker == nullptr) continue;
    if (volume == nullptr) {
      if (const absl::Status status = Create(pass, name, *asker); !status.ok())
        pass.state.named.uncreatable[name] = base::Why(status);
    } else if (volume->named && volume->ours && volume->csi_id.empty()) {
      pass.Expect();
      RemoveIfOutdated(pass, *volume, uses);
    }
  }
  RemoveOrphanedClaims(pass);
}

}  // namespace shim::swarm
