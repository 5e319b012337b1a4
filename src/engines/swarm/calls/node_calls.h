#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/calls/mount_links.h"
#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Swarm's calls to the node service.
class NodeCalls {
 public:
  NodeCalls(const core::Services& core, const Guard& guard, Watcher* watcher)
      : plugin_(core.plugin),
        host_(core.host),
        policy_(core.policy),
        ledger_(core.ledger),
        history_(core.history),
        tracer_(core.tracer),
        caller_(core.caller),
        stages_(core.stages),
        guard_(guard),
        watcher_(watcher) {
    core.executor.Spawn(links_.RemoveBareMountPoints());
  }

  async::Task<core::Answer> Stage(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Publish(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Unpublish(core::Operation& operation, core::Request request);

 private:
  // Gives the refusal, if this node must not mount the volume.
  async::Task<std::optional<core::Answer>> Screen(const core::Request& request);
  async::Task<std::optional<core::Reason>> CheckTopology(const core::Request& request);
  async::Task<std::optional<core::Reason>> CheckAdmission(const core::Request& request);
  async::Task<std::optional<core::Reason>> CheckAttachIsNew(const core::Request& request);
  void NoteReleased(const std::string& csi_id);
  // Sends a publish or a stage, and makes up for an attach that Swarm skipped.
  async::Task<core::Answer> Take(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Unmount(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Forward(core::Operation& operation, const core::Request& request);
  async::Task<bool> AttachHere(core::Operation& operation, const core::Request& request);
  async::Task<core::Answer> DetachHere(core::Operation& operation, const std::string& csi_id);
  bool MayStillLand(const std::string& csi_id) const;
  void Settle(const std::string& csi_id);
  async::Task<core::Answer> SendWithoutKeepingStep(core::Operation& operation,
                                                   core::Request request, core::Reason why);
  async::Task<core::Answer> UnstageAfter(core::Operation& operation, core::Request unstage,
                                         core::Reason why);
  async::Task<std::vector<std::string>> StagingPathsOf(const core::Request& unpublish);
  async::Task<std::optional<std::string>> UnrecordedStage(const core::Request& unpublish);

  core::Plugin& plugin_;
  core::Host& host_;
  const core::Policy& policy_;
  core::Ledger& ledger_;
  core::CallHistory& history_;
  core::Tracer& tracer_;
  core::PluginCaller& caller_;
  core::StageRule& stages_;
  const Guard& guard_;
  Watcher* const watcher_;  // Null without the Docker API.
  const MountLinks links_{host_, ledger_};
  const absl::Time started_ = ledger_.Now();
  std::map<std::string, core::Context> contexts_;      // Of attaches that Swarm skipped, by CSI ID.
  std::map<std::string, absl::Time> lost_at_;          // Of this node's own attaches, by CSI ID.
  std::map<std::string, absl::Time> detaching_since_;  // Of its own detaches that fail.
};

}  // namespace shim::swarm
