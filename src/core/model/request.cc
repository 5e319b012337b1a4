#include "core/model/request.h"

#include <array>

namespace shim::core {
namespace {

constexpr std::array kMethodNames = {
    "CreateVolume",
    "DeleteVolume",
    "ControllerPublishVolume",
    "ControllerUnpublishVolume",
    "NodeStageVolume",
    "NodeUnstageVolume",
    "NodePublishVolume",
    "NodeUnpublishVolume",
    "ControllerExpandVolume",
    "NodeExpandVolume",
    "ControllerModifyVolume",
    "CreateSnapshot",
    "DeleteSnapshot",
    "CreateVolumeGroupSnapshot",
    "DeleteVolumeGroupSnapshot",
    "ValidateVolumeCapabilities",
};

}  // namespace

std::string Name(Method method) { return kMethodNames.at(static_cast<size_t>(method)); }

std::optional<Method> MethodNamed(const std::string& name) {
  for (size_t i = 0; i < kMethodNames.size(); ++i) {
    if (name == kMethodNames[i]) return static_cast<Method>(i);
  }
  return std::nullopt;
}

bool IsNodeCall(Method method) {
  return method == Method::kStage || method == Method::kUnstage || method == Method::kPublish ||
         method == Method::kUnpublish || method == Method::kNodeExpand;
}

bool IsAttachOrDetach(Method method) {
  return method == Method::kAttach || method == Method::kDetach;
}

bool IsSingleNode(Access access) {
  return access == Access::kSingleNodeWriter || access == Access::kSingleNodeReader ||
         access == Access::kSingleNodeSingleWriter || access == Access::kSingleNodeMultiWriter;
}

Answer Refusal(Code code, std::string message) {
  return {.code = code, .message = std::move(message)};
}

bool IsUncertain(Code code) {
  return code == Code::kCancelled || code == Code::kDeadlineExceeded ||
         code == Code::kUnavailable || code == Code::kResourceExhausted || code == Code::kAborted;
}

std::string Describe(const Answer& answer) {
  const std::string code = absl::StatusCodeToString(answer.code);
  return answer.message.empty() ? code : code + ": " + answer.message;
}

std::string PlaceOf(const Request& request) {
  switch (request.method) {
    case Method::kAttach:
    case Method::kDetach:
      return request.node_id;
    case Method::kStage:
    case Method::kUnstage:
      return request.staging_path;
    case Method::kPublish:
    case Method::kUnpublish:
      return request.target_path;
    default:
      return "";
  }
}

Request DetachRequest(const std::string& volume_id, const std::string& node_id) {
  return {.method = Method::kDetach, .volume_id = volume_id, .node_id = node_id};
}

Request UnstageRequest(const std::string& volume_id, const std::string& staging_path) {
  return {.method = Method::kUnstage, .volume_id = volume_id, .staging_path = staging_path};
}

Request UnpublishRequest(const std::string& volume_id, const std::string& target_path) {
  return {.method = Method::kUnpublish, .volume_id = volume_id, .target_path = target_path};
}

}  // namespace shim::core
