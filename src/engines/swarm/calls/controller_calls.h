#pragma once

#include "core/rules/attach.h"
#include "core/rules/create.h"
#include "engines/swarm/disks/provisioning.h"
#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Swarm's calls to the controller service.
//
// An attach or detach never waits in the shim for its next try. Swarm handles one volume at a time,
// and afterwards writes the whole record back as it was before the call: a node's report that it
// has let go, made meanwhile, is lost.
struct ControllerCalls {
  async::Task<core::Answer> Create(core::Operation& operation, core::Request request) const;
  // Gives the answer to a delete that must not reach the plugin.
  std::optional<core::Answer> ScreenDelete(const core::Request& request) const;
  async::Task<core::Answer> Attach(core::Operation& operation, core::Request request) const;
  async::Task<core::Answer> Detach(core::Operation& operation, core::Request request) const;

  core::Plugin& plugin;
  const core::Policy& policy;
  core::Ledger& ledger;
  core::CallHistory& history;
  core::Tracer& tracer;
  const core::CreateRule& creates;
  const core::AttachRule& attaches;
  Watcher* watcher;  // This and the next are null without the Docker API.
  Provisioning* provisioning;

 private:
  core::Answer Withhold(const core::Request& request, core::Code code,
                        const core::Reason& why) const;
  std::optional<core::Answer> Pause(const core::Request& request) const;
  // Swarm attaches for a global task without regard to the sharing mode, and takes the volume back
  // a moment later, in which the task could start. A refusal would stay pending, and the next
  // leader would skip it. So the shim answers OK, with a context that tells the node not to mount.
  std::optional<core::Answer> Decline(const core::Request& attach) const;
  std::optional<core::Reason> Screen(const core::Request& attach) const;
  // Whether the attach can be judged only on a view that has its task.
  async::Task<bool> NeedsTasks(core::Request attach) const;
  async::Task<core::Answer> DetachNameless(core::Request request) const;
};

}  // namespace shim::swarm
