#pragma once

#include <optional>
#include <string>

#include "core/model/request.h"

namespace google::protobuf {
class Message;
}

namespace shim::csi {

// What is known of one of CSI's methods.
struct MethodFacts {
  std::string path;  // "/csi.v1.Node/NodeStageVolume"
  std::string name;  // "NodeStageVolume"
  std::optional<core::Method> change;
  bool streams = false;
  bool amendable = false;  // Its request has a place for secrets or for a volume's options.
  const google::protobuf::Message* request = nullptr;
};

// Null for a method that is not CSI's.
const MethodFacts* FindMethod(const std::string& path);
// `name` must be one of CSI's.
const MethodFacts& MethodCalled(const std::string& name);

}  // namespace shim::csi
