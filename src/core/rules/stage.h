#pragma once

#include "core/calls/plugin_caller.h"

namespace shim::core {

// Whether a stage that no caller has heard of is first kept for the engine's retry.
enum class Grace { kNone, kUsual };

// A volume is unstaged once nothing is published from it, and never before.
class StageRule {
 public:
  StageRule(Host& host, const Policy& policy, Ledger& ledger, CallHistory& history, Tracer& tracer,
            PluginCaller& caller, const std::unique_ptr<Engine>& engine)
      : host_(host),
        policy_(policy),
        ledger_(ledger),
        history_(history),
        tracer_(tracer),
        caller_(caller),
        engine_(engine) {}

  // The engine's calls.
  async::Task<Answer> Unstage(Operation& operation, Request request);
  async::Task<Answer> Publish(Operation& operation, Request request);
  async::Task<Answer> Unpublish(Operation& operation, Request request);

  // The operation's callers are about to hear that their stage has succeeded.
  async::Task<> Acknowledge(const Operation& operation);

  // The unstage is to follow the last unpublish, unless the engine stages again first.
  void OweUnstage(const std::string& volume_id, const std::string& staging_path);
  // The volume is to leave this node, so a stage that nothing is published from is not needed.
  async::Task<> AbandonIdleStages(std::string volume_id);
  // Whether SendOwedUnstages might send anything, going by the ledger.
  bool HasDueUnstage(const std::string& volume_id, Grace grace) const;
  // Sends those that are safe. One that fails stays owed.
  async::Task<> SendOwedUnstages(Operation& operation, std::string volume_id, Grace grace);
  // When a stage that no caller has heard of stops waiting for the engine's retry.
  absl::Time AbandonedAt(const std::string& volume_id) const;

  // A path at which the volume is published from that staging path, by the ledger or by `table`
  // (null if it cannot be seen). Drops uncertain publishes that the table does not show, once they
  // can no longer land.
  std::optional<std::string> FindPublish(const MountTable* table, const std::string& volume_id,
                                         const std::string& staging_path);

  std::function<void(const std::string& volume_id)> on_owed;

 private:
  bool IsDue(const std::string& volume_id, const Step& stage, Grace grace) const;

  Host& host_;
  const Policy& policy_;
  Ledger& ledger_;
  CallHistory& history_;
  Tracer& tracer_;
  PluginCaller& caller_;
  const std::unique_ptr<Engine>& engine_;
  const absl::Time started_ = ledger_.Now();
};

}  // namespace shim::core
