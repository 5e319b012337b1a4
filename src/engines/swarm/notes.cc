#include "engines/swarm/notes.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::swarm {
namespace {

constexpr std::string_view kNodeNote = "swarm/node/";          // + node = "CSI ID\nname"
constexpr std::string_view kDetachedNote = "swarm/detached/";  // + volume/node

using Pair = std::pair<std::string, std::string>;

Pair NotedNode(const core::Ledger& ledger, const std::string& node_id) {
  const auto note = ledger.notes().find(std::string(kNodeNote) + node_id);
  if (note == ledger.notes().end()) return {};
  const size_t end = note->second.rfind('\n');
  return {note->second.substr(0, end), note->second.substr(end + 1)};
}

std::string DetachedKey(const Volume& volume, const std::string& node_id) {
  return std::string(kDetachedNote) + volume.id + "/" + node_id;
}

}  // namespace

void NoteNodes(core::Ledger& ledger, const ClusterSnapshot& snapshot) {
  for (const Node& node : *snapshot.cluster.nodes) {
    NoteNode(ledger, node);
  }
}

void NoteNode(core::Ledger& ledger, const Node& node) {
  if (node.csi_id.empty()) return;
  ledger.Note(std::string(kNodeNote) + node.id, node.csi_id + "\n" + node.name);
}

bool IsNotedNode(const core::Ledger& ledger, const std::string& node_id) {
  return !NotedNode(ledger, node_id).first.empty();
}

bool IsStaleNodeNote(const ClusterSnapshot& snapshot, const std::string& key) {
  if (!key.starts_with(kNodeNote)) return false;
  const std::string node_id = key.substr(kNodeNote.size());
  return snapshot.FindNode(node_id) == nullptr &&
         std::none_of(snapshot.volumes().begin(), snapshot.volumes().end(),
                      [&](const Volume* volume) { return volume->On(node_id) != nullptr; });
}

std::string CsiIdOf(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                    const std::string& node_id) {
  const Node* node = snapshot.FindNode(node_id);
  return node != nullptr && !node->csi_id.empty() ? node->csi_id : NotedNode(ledger, node_id).first;
}

std::vector<std::string> NodesKnownAs(const core::Ledger& ledger, const std::string& csi_node) {
  std::vector<std::string> ids = ledger.NoteKeys(kNodeNote);
  std::erase_if(ids,
                [&](const std::string& id) { return NotedNode(ledger, id).first != csi_node; });
  return ids;
}

std::string NodeName(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                     const std::string& node_id) {
  const Node* node = snapshot.FindNode(node_id);
  const std::string name = node != nullptr ? node->name : NotedNode(ledger, node_id).second;
  return name.empty() ? node_id : name;
}

void NoteDetached(core::Ledger& ledger, const Volume& volume, const std::string& node_id) {
  ledger.Note(DetachedKey(volume, node_id), "");
}

bool IsNotedDetached(const core::Ledger& ledger, const Volume& volume, const std::string& node_id) {
  return ledger.notes().contains(DetachedKey(volume, node_id));
}

bool IsStaleDetachedNote(const ClusterSnapshot& snapshot, const std::string& key) {
  if (!key.starts_with(kDetachedNote)) return false;
  const Pair ids = absl::StrSplit(key.substr(kDetachedNote.size()), '/');
  const Volume* volume = snapshot.FindVolume(ids.first);
  const Node* node = snapshot.FindNode(ids.second);
  const Publication* mark = volume == nullptr ? nullptr : volume->On(ids.second);
  if (mark == nullptr) return true;
  const bool given_up = mark->phase == Phase::kAttaching && snapshot.UsesOf(volume->id).empty();
  return !given_up && node != nullptr && node->up && !node->csi_id.empty();
}

}  // namespace shim::swarm
