#pragma once

#include "core/steward.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// Swarm's calls to the node service.
class NodeCalls {
 public:
  // `api` may be null.
  NodeCalls(core::Steward& steward, Api* api) : steward_(steward), api_(api) {}

  async::Task<core::Answer> Stage(core::Operation& operation, core::Request request);
  // Sends a publish or a stage, and makes up for an attach that Swarm skipped.
  async::Task<core::Answer> Take(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Unpublish(core::Operation& operation, core::Request request);

 private:
  async::Task<core::Answer> Forward(core::Operation& operation, const core::Request& request);
  async::Task<bool> AttachHere(core::Operation& operation, const core::Request& request);
  async::Task<core::Answer> DetachHere(core::Operation& operation, const std::string& csi_id);
  bool MayStillLand(const std::string& csi_id) const;
  void Settle(const std::string& csi_id);
  async::Task<core::Answer> SendAside(core::Operation& operation, core::Request request,
                                      core::Why why);
  async::Task<core::Answer> UnstageAfter(core::Operation& operation, const std::string& id,
                                         const std::string& staging_path);
  async::Task<std::vector<std::string>> StagingPathsOf(const core::Request& unpublish);
  async::Task<std::string> UnrecordedStage(const core::Request& unpublish);

  core::Steward& steward_;
  Api* api_;
  std::map<std::string, core::Context> contexts_;  // Of attaches that Swarm skipped, by CSI ID.
  std::map<std::string, absl::Time> lost_at_;      // Of this node's own attaches, by CSI ID.
};

}  // namespace shim::swarm
