#pragma once

#include <set>

#include "core/steward.h"

namespace shim::nomad {

// Older versions of Nomad name a staging path, and count its users, by the volume's ID without its
// namespace. So two volumes can be given one path, and only one of them is ever unstaged.
class Staging {
 public:
  explicit Staging(core::Steward& steward);

  // The path that the plugin is to get: Nomad's, unless another volume was there first.
  flow::Task<std::string> PathFor(const core::Request& request);

  // After a call to the node: if the volume is left staged and unpublished, it will be unstaged.
  void Consider(const std::string& volume_id);

 private:
  flow::Task<> Resume();
  flow::Task<> Tend(std::string volume_id);
  flow::Task<bool> UnstageIdle(const std::string& volume_id);
  bool IsIdle(const std::string& volume_id) const;
  bool IsAnothers(const std::string& path, const std::string& volume_id) const;

  core::Steward& steward_;
  std::set<std::string> tended_;
  std::map<std::string, std::string> staged_at_;  // The volume that was last given each path.
};

}  // namespace shim::nomad
