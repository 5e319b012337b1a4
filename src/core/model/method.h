#pragma once

#include <absl/status/status.h>

#include <map>
#include <optional>
#include <string>

#include "core/model/topology.h"

namespace shim::core {

// The calls that change something, and the one question that the core asks about a volume.
enum class Method {
  kCreate,
  kDelete,
  kAttach,
  kDetach,
  kStage,
  kUnstage,
  kPublish,
  kUnpublish,
  kControllerExpand,
  kNodeExpand,
  kModify,
  kCreateSnapshot,
  kDeleteSnapshot,
  kCreateGroupSnapshot,
  kDeleteGroupSnapshot,
  kValidate,
};

// CSI's name, such as "ControllerPublishVolume".
std::string Name(Method method);
std::optional<Method> MethodNamed(const std::string& name);
bool IsNodeCall(Method method);
bool IsAttachOrDetach(Method method);

// Numbered as in CSI.
enum class Access {
  kUnknown,
  kSingleNodeWriter,
  kSingleNodeReader,
  kMultiNodeReader,
  kMultiNodeSingleWriter,
  kMultiNodeMultiWriter,
  kSingleNodeSingleWriter,
  kSingleNodeMultiWriter,
};

bool IsSingleNode(Access access);

using Code = absl::StatusCode;  // Numbered as in gRPC.
using Context = std::map<std::string, std::string>;

enum class Origin { kEngine, kShim };

struct NewVolume {
  std::string id;
  int64_t capacity = 0;
  Context context;
  Topology topology;

  bool operator==(const NewVolume&) const = default;
};

// Why the shim does something by itself.
struct Reason {
  Reason() = default;
  Reason(std::string kind, std::string words) : cause(std::move(kind)), text(std::move(words)) {}

  // One of a few fixed words, fit for a metric's label. Empty for the engine's calls.
  std::string cause;
  std::string text;
};

}  // namespace shim::core
