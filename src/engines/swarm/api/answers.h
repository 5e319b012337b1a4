#pragma once

#include "engines/swarm/state/cluster.h"

// A query's requests and a node's answer, each as one line of JSON with a format version.
namespace shim::swarm_api {

std::string EncodeRequests(const swarm::Requests& requests);
swarm::Requests DecodeRequests(const std::string& text);

std::string EncodeAnswer(const swarm::NodeAnswer& answer);
// Nothing for a line that is cut short, or in another format.
std::optional<swarm::NodeAnswer> DecodeAnswer(const std::string& line);

}  // namespace shim::swarm_api
