#pragma once

#include "core/steward.h"
#include "swarm/api.h"

namespace shim::swarm {

// Swarm's calls to the node service.
class Mounting {
 public:
  // `api` may be null.
  Mounting(core::Steward& steward, Api* api) : steward_(steward), api_(api) {}

  flow::Task<core::Answer> Stage(core::Turn& turn, core::Request request);
  // Sends a publish or a stage, and makes up for an attach that Swarm skipped.
  flow::Task<core::Answer> Take(core::Turn& turn, core::Request request);
  flow::Task<core::Answer> Unpublish(core::Turn& turn, core::Request request);

 private:
  flow::Task<core::Answer> Forward(core::Turn& turn, const core::Request& request);
  flow::Task<bool> AttachHere(core::Turn& turn, const core::Request& request);
  flow::Task<core::Answer> DetachHere(core::Turn& turn, const std::string& csi_id);
  bool MayStillLand(const std::string& csi_id) const;
  void Settle(const std::string& csi_id);
  flow::Task<core::Answer> SendAside(core::Turn& turn, core::Request request, core::Why why);
  flow::Task<core::Answer> UnstageAfter(core::Turn& turn, const std::string& id,
                                        const std::string& staging_path);
  flow::Task<std::vector<std::string>> StagingPathsOf(const core::Request& unpublish);
  flow::Task<std::string> UnrecordedStage(const core::Request& unpublish);

  core::Steward& steward_;
  Api* api_;
  std::map<std::string, core::Context> contexts_;  // Of attaches that Swarm skipped, by CSI ID.
  std::map<std::string, absl::Time> lost_at_;      // Of this node's own attaches, by CSI ID.
};

}  // namespace shim::swarm
