#pragma once

#include <set>

#include "core/services.h"

namespace shim::nomad {

// Older versions of Nomad name a staging path, and count its users, by the volume's ID without its
// namespace. So two volumes can be given one path, and only one of them is ever unstaged.
class NodeCalls {
 public:
  explicit NodeCalls(const core::Services& core);

  // Before each call to the node: gives it the right staging path, and sees to it that a publish
  // finds its stage, and that a stage does not outlast its publishes. An answer ends the call.
  async::Task<std::optional<core::Answer>> Prepare(core::Operation& operation,
                                                   core::Request& request);

  // The staging path: Nomad's, unless another volume was there first.
  std::string PathFor(const std::string& volume_id, const std::string& path,
                      const core::MountTable* table) const;

 private:
  bool LacksStage(const std::string& volume_id, const std::string& path,
                  const core::MountTable* table) const;
  async::Task<> OweSharedStage(const core::Request& unpublish);
  void Consider(const std::string& volume_id);
  async::Task<> Resume();
  async::Task<> WatchIdle(std::string volume_id);
  async::Task<bool> UnstageIdle(const std::string& volume_id);
  bool IsIdle(const std::string& volume_id) const;
  bool IsAnothers(const std::string& path, const std::string& volume_id) const;

  const core::Services& core_;
  std::set<std::string> watched_;
  std::set<std::string> apart_;                   // The volumes that were moved.
  std::map<std::string, std::string> staged_at_;  // The volume that was last given each path.
};

}  // namespace shim::nomad
