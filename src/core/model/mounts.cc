#include "core/model/mounts.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace shim::core {
namespace {

bool IsAtOrBelow(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) &&
         (folder == "/" || path.size() == folder.size() || path[folder.size()] == '/');
}

// A layout below one base folder.
struct Layout {
  std::string stagings;
  std::string publishes;
  int components = 0;

  std::string Tail(const std::string& path) const {
    size_t at = path.size();
    for (int i = 0; i < components && at > 0 && at != std::string::npos; ++i) {
      at = path.rfind('/', at - 1);
    }
    return at == std::string::npos ? path : path.substr(at);
  }
};

// Names the folder that a mount covers. Mount propagation shows one mount under several paths, and
// those all cover the same folder.
class Covered {
 public:
  explicit Covered(const MountTable& table) {
    for (const Mount& mount : table) by_id_[mount.id] = &mount;
  }

  std::string operator()(const Mount& mount) const {
    const auto found = by_id_.find(mount.parent_id);
    if (found == by_id_.end() || !IsAtOrBelow(mount.path, found->second->path)) return mount.path;
    const Mount& parent = *found->second;
    return parent.device + (parent.root == "/" ? "" : parent.root) +
           mount.path.substr(parent.path == "/" ? 0 : parent.path.size());
  }

 private:
  std::unordered_map<int, const Mount*> by_id_;
};

std::vector<std::string> PublishesIn(const MountTable& table, const std::optional<Layout>& layout,
                                     const std::string& staging_path,
                                     const std::set<std::string>& foreign) {
  const Covered covered(table);
  std::vector<const Mount*> staged;
  std::set<std::string> other_tails;
  for (const Mount& mount : table) {
    if (IsAtOrBelow(mount.path, staging_path)) {
      staged.push_back(&mount);
    } else if (layout && IsAtOrBelow(mount.path, layout->stagings)) {
      other_tails.insert(layout->Tail(mount.path));
    }
  }

  std::set<std::string> accounted_for;
  std::vector<const Mount*> candidates;
  for (const Mount& mount : table) {
    const bool in_publishes = layout && IsAtOrBelow(mount.path, layout->publishes);
    const bool named_ours = in_publishes && layout->Tail(mount.path) == layout->Tail(staging_path);
    const bool same_source = std::any_of(staged.begin(), staged.end(), [&](const Mount* source) {
      return mount.device == source->device && IsAtOrBelow(mount.root, source->root);
    });
    const bool named_other = in_publishes && other_tails.contains(layout->Tail(mount.path));
    // The name alone is the only sign of a block volume, whose staging path is no mount.
    if (!same_source && (!named_ours || named_other)) continue;
    if (IsAtOrBelow(mount.path, staging_path) || foreign.contains(mount.path) ||
        (layout && IsAtOrBelow(mount.path, layout->stagings)) || (named_other && !named_ours)) {
      accounted_for.insert(covered(mount));
    } else {
      candidates.push_back(&mount);
    }
  }

  std::vector<std::string> paths;
  for (const Mount* mount : candidates) {
    if (accounted_for.insert(covered(*mount)).second) paths.push_back(mount->path);
  }
  return paths;
}

}  // namespace

bool IsMounted(const MountTable& table, const std::string& path) {
  return !path.empty() && std::ranges::any_of(table, [&](const Mount& mount) {
    return IsAtOrBelow(mount.path, path);
  });
}

std::optional<std::string> OwnFileSystem(const MountTable& table,
                                         const std::set<std::string>& paths) {
  const Covered covered(table);
  const Mount* whole = nullptr;
  std::set<std::string> own;
  for (const Mount& mount : table) {
    if (!paths.contains(mount.path)) continue;
    own.insert(covered(mount));
    // The kernel gives the major number 0 to file systems without a device.
    if (mount.root == "/" && !mount.device.starts_with("0:")) whole = &mount;
  }
  const auto is_anothers = [&](const Mount& mount) {
    return mount.path == whole->path
               ? mount.device != whole->device
               : mount.device == whole->device && !own.contains(covered(mount));
  };
  if (whole == nullptr || std::ranges::any_of(table, is_anothers)) return std::nullopt;
  return whole->path;
}

std::vector<std::string> PathLayout::BasesOf(const std::string& staging_path) const {
  const std::string folder = "/" + std::string(stagings) + "/";
  const size_t tail = Layout{.components = tail_components}.Tail(staging_path).size();
  const std::string_view head =
      std::string_view(staging_path).substr(0, staging_path.size() - tail + 1);
  std::vector<std::string> bases;
  for (size_t at = head.find(folder); at != std::string::npos; at = head.find(folder, at + 1)) {
    bases.emplace(bases.begin(), head.substr(0, at));
  }
  return bases;
}

// Where a path can be read in several ways, the one that keeps the volume counts.
std::vector<std::string> PublishesOf(const MountTable& table,
                                     const std::vector<PathLayout>& layouts,
                                     const std::string& staging_path,
                                     const std::set<std::string>& foreign) {
  if (staging_path.empty()) return {};
  std::optional<std::vector<std::string>> most;
  for (const PathLayout& layout : layouts) {
    for (const std::string& base : layout.BasesOf(staging_path)) {
      const Layout here = {base + "/" + std::string(layout.stagings),
                           base + "/" + std::string(layout.publishes), layout.tail_components};
      std::vector<std::string> paths = PublishesIn(table, here, staging_path, foreign);
      if (!most || paths.size() > most->size()) most = std::move(paths);
    }
  }
  return most ? *most : PublishesIn(table, std::nullopt, staging_path, foreign);
}

}  // namespace shim::core
