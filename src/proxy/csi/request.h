#pragma once

#include "lib/rpc/message.h"
#include "proxy/csi/fields.h"

// Between a request's message and the core's view of it.
namespace shim::csi {

struct RequestWire : core::Wire {
  const MethodFacts* method = nullptr;
  std::string body;  // It decodes.
  rpc::Metadata metadata;
};

inline const RequestWire* WireOf(const core::Request& request) {
  return static_cast<const RequestWire*>(request.wire.get());
}

// All but the digest and the wire.
core::Request Reduce(core::Method method, const Message& message);

struct Built {
  std::unique_ptr<Message> message;
  bool as_received = false;  // It says just what the wire's bytes say.
};

Built Build(const core::Request& request);

// The canonical bytes of the wire, from which a create's answer takes its key.
std::string KeyOf(const core::Request& request);

}  // namespace shim::csi
