#pragma once

#include "commands/inspect/inventory.h"
#include "lib/docker/client.h"

namespace shim::inspect {

// By node. One whose trace is cut short comes twice: with its lines, and with an error.
using NodeTraces = std::multimap<std::string, absl::StatusOr<reach::TraceSource>>;
using FetchTraces = std::function<NodeTraces(const Plugin&, const trace::Filter&)>;

// The traces of a swarm's other nodes, if the plugin's report is a manager's survey. A task on each
// node prints them. It is started only where a survey's task has just run, since that shows that a
// new service does no harm now.
NodeTraces FetchSwarmTraces(const docker::Client& docker, const std::function<bool()>& interrupted,
                            const Plugin& plugin, const trace::Filter& filter);

}  // namespace shim::inspect
