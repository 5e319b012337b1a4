#include "engines/swarm/state/notes.h"

#include <absl/strings/str_split.h>

#include "core/ledger/creation_change.h"
#include "core/model/places.h"

namespace shim::swarm {
namespace {

bool IsStillDetached(const ClusterView& view, const std::string& key) {
  const std::pair<std::string, std::string> ids = absl::StrSplit(key, '/');
  const Volume* volume = view.FindVolume(ids.first);
  const Publication* mark = volume == nullptr ? nullptr : volume->On(ids.second);
  if (mark == nullptr) return false;
  const bool given_up = mark->phase == Phase::kAttaching && view.UsesOf(volume->id).empty();
  return given_up || view.IsUnheard(*volume, *mark) || !view.IsUp(ids.second) ||
         view.FindNode(ids.second)->csi_id.empty();
}

}  // namespace

NodeNote NodeNote::Decode(const std::string& text) {
  const size_t end = text.rfind('\n');
  return {text.substr(0, end), text.substr(end + 1)};
}

bool Uses(const core::Ledger& ledger, const Container& container, const std::string& record) {
  const auto is_from_it = [&](const NamedMount& mount) {
    return !record.empty() && kNames.Get(ledger, mount.name) == record;
  };
  return container.Uses(record) ||
         (container.started && std::ranges::any_of(container.named, is_from_it));
}

void ReconcileNotes(ReconcilePass& pass) {
  core::Ledger& ledger = pass.ledger;
  const ClusterView& view = pass.view;
  for (const Node& node : *view.cluster.nodes) {
    if (!node.csi_id.empty()) kNodes.Set(ledger, node.id, {node.csi_id, node.name});
  }
  for (const std::string& id : kNodes.Keys(ledger)) {
    const auto names_it = [&id](const Volume* volume) { return volume->On(id) != nullptr; };
    if (view.FindNode(id) == nullptr && std::ranges::none_of(view.volumes(), names_it) &&
        pass.Lasted("removed " + id, absl::Hours(1))) {
      kNodes.Erase(ledger, id);
    }
  }
  // A node may have been attached again, or a volume paused, unrecorded.
  const bool stale = ledger.was_behind() && !std::exchange(pass.state.stale_notes_mended, true);
  if (stale) {
    for (const Volume* volume : view.volumes()) kInactive.Set(ledger, volume->id);
  }
  for (const std::string& key : kDeadMarks.Keys(ledger)) {
    if (stale || !IsStillDetached(view, key)) kDeadMarks.Erase(ledger, key);
  }
  for (const std::string& csi_id : kRecords.Keys(ledger)) {
    if (ledger.Steps(csi_id, core::Level::kAttached).empty()) kRecords.Erase(ledger, csi_id);
  }
  // A volume that another leader deleted.
  ledger.EraseIdle([&](const core::Volume& volume) {
    return view.RecordsOf(volume.id).empty() &&
           pass.Lasted("deleted " + volume.id, core::kCreateMemory);
  });
}

std::string CsiIdOf(const core::Ledger& ledger, const ClusterView& view,
                    const std::string& node_id) {
  const Node* node = view.FindNode(node_id);
  return node != nullptr && !node->csi_id.empty()
             ? node->csi_id
             : kNodes.Get(ledger, node_id).value_or(NodeNote()).csi_id;
}

std::vector<std::string> NodesKnownAs(const core::Ledger& ledger, const std::string& csi_node) {
  std::vector<std::string> ids = kNodes.Keys(ledger);
  std::erase_if(ids,
                [&](const std::string& id) { return kNodes.Get(ledger, id)->csi_id != csi_node; });
  return ids;
}

std::string NodeName(const core::Ledger& ledger, const ClusterView& view,
                     const std::string& node_id) {
  const Node* node = view.FindNode(node_id);
  const std::string name =
      node != nullptr ? node->name : kNodes.Get(ledger, node_id).value_or(NodeNote()).name;
  return name.empty() ? node_id : name;
}

void NoteKeptDisks(ReconcilePass& pass) {
  std::set<std::string> kept;
  for (const Volume* volume : pass.view.volumes()) {
    if (volume->context.contains(core::kKeepKey)) kept.insert(volume->csi_id);
  }
  for (const Disk& disk : *pass.view.cluster.disks) {
    if (disk.kept) kept.insert(disk.csi_id);
  }
  for (const std::string& id : kKept.Keys(pass.ledger)) {
    if (!kept.contains(id) && pass.Lasted("not kept " + id, absl::Minutes(1)))
      kKept.Erase(pass.ledger, id);
  }
  for (const std::string& id : kept) kKept.Set(pass.ledger, id);
}

}  // namespace shim::swarm
