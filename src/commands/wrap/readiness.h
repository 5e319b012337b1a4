#pragma once

#include "commands/wrap/docker_plugins.h"
#include "lib/rpc/message.h"

// What a swap has to know of a running plugin. Each `plugin` is as Docker describes it.
namespace shim::wrap {

// FAILED_PRECONDITION while a container on this node uses one of its volumes.
absl::Status CheckNoContainer(const docker::Client& docker, const Host& host,
                              const http::Json& plugin);
// Also while one is published here.
absl::Status CheckUnused(const docker::Client& docker, const Host& host, const http::Json& plugin);

// Docker unmounts a plugin's folders only after it has answered `disable`.
absl::Status AwaitUnmount(const Host& host, const std::string& plugin_id);

// Gives the body of its answer.
absl::StatusOr<std::string> CallPlugin(const Host& host, const http::Json& plugin,
                                       rpc::Request request);
// Whether it says who it is. A shim passes that question on.
absl::Status AskPlugin(const Host& host, const http::Json& plugin);
// Asks until it does, for a minute.
absl::Status AwaitPlugin(const Host& host, const http::Json& plugin);

// What it has told its shim that it is called. Empty if this process cannot ask that shim.
std::string ReportedName(const docker::Client& docker, const http::Json& plugin);

// Waits until the shim of a manager's plugin has noted what is attached, since a change of leader
// makes Swarm drop the detaches that are pending. False if it has not within a minute, or says that
// it cannot.
bool AwaitClusterView(const Host& host, const std::string& plugin_id);

// Whether this plugin's shim has a task of that volume on a node that cannot reach it, for longer
// than it needs to move the task to one that can.
bool IsOutOfReach(const Host& host, const http::Json& plugin, const std::string& volume_name);

// Whether Swarm's leader is here, and may have heard from this plugin's shim of an attach step that
// the plugin lacks. It would go on asking the bare plugin for attaches.
bool SwarmNeedsShim(const docker::Client& docker, const Host& host, const http::Json& plugin);

}  // namespace shim::wrap
