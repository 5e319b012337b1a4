#include "swarm/nodes.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::swarm {
namespace {

constexpr std::string_view kNodeNote = "swarm/node/";          // + node = "CSI ID\nname"
constexpr std::string_view kDetachedNote = "swarm/detached/";  // + volume/node

using Pair = std::pair<std::string, std::string>;

Pair NotedNode(const core::Book& book, const std::string& node_id) {
  const auto note = book.notes().find(std::string(kNodeNote) + node_id);
  if (note == book.notes().end()) return {};
  const size_t end = note->second.rfind('\n');
  return {note->second.substr(0, end), note->second.substr(end + 1)};
}

std::string DetachedKey(const Volume& volume, const std::string& node_id) {
  return std::string(kDetachedNote) + volume.id + "/" + node_id;
}

}  // namespace

void NoteNodes(core::Book& book, const Survey& survey) {
  for (const Node& node : *survey.cluster.nodes) {
    NoteNode(book, node);
  }
}

void NoteNode(core::Book& book, const Node& node) {
  if (node.csi_id.empty()) return;
  book.Note(std::string(kNodeNote) + node.id, node.csi_id + "\n" + node.name);
}

bool IsNotedNode(const core::Book& book, const std::string& node_id) {
  return !NotedNode(book, node_id).first.empty();
}

bool IsStaleNodeNote(const Survey& survey, const std::string& key) {
  if (!key.starts_with(kNodeNote)) return false;
  const std::string node_id = key.substr(kNodeNote.size());
  return survey.FindNode(node_id) == nullptr &&
         std::none_of(survey.volumes().begin(), survey.volumes().end(),
                      [&](const Volume* volume) { return volume->On(node_id) != nullptr; });
}

std::string CsiIdOf(const core::Book& book, const Survey& survey, const std::string& node_id) {
  const Node* node = survey.FindNode(node_id);
  return node != nullptr && !node->csi_id.empty() ? node->csi_id : NotedNode(book, node_id).first;
}

std::vector<std::string> NodesKnownAs(const core::Book& book, const std::string& csi_node) {
  std::vector<std::string> ids = book.NoteKeys(kNodeNote);
  std::erase_if(ids, [&](const std::string& id) { return NotedNode(book, id).first != csi_node; });
  return ids;
}

std::string NodeName(const core::Book& book, const Survey& survey, const std::string& node_id) {
  const Node* node = survey.FindNode(node_id);
  const std::string name = node != nullptr ? node->name : NotedNode(book, node_id).second;
  return name.empty() ? node_id : name;
}

void NoteDetached(core::Book& book, const Volume& volume, const std::string& node_id) {
  book.Note(DetachedKey(volume, node_id), "");
}

bool IsNotedDetached(const core::Book& book, const Volume& volume, const std::string& node_id) {
  return book.notes().contains(DetachedKey(volume, node_id));
}

bool IsStaleDetachedNote(const Survey& survey, const std::string& key) {
  if (!key.starts_with(kDetachedNote)) return false;
  const Pair ids = absl::StrSplit(key.substr(kDetachedNote.size()), '/');
  const Volume* volume = survey.FindVolume(ids.first);
  const Node* node = survey.FindNode(ids.second);
  return volume == nullptr || volume->On(ids.second) == nullptr ||
         (node != nullptr && node->up && !node->csi_id.empty());
}

}  // namespace shim::swarm
