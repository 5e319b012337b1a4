#include "commands/demo/swarm_calls.h"

#include <absl/time/clock.h>

#include "csi.pb.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/client.h"

namespace shim::demo {
namespace {

namespace v1 = ::csi::v1;

constexpr absl::Duration kSwarmsTimeout = absl::Seconds(15);
// Swarm itself never gives up.
constexpr int kDetachTries = 3;

v1::VolumeCapability OneWriter() {
  v1::VolumeCapability capability;
  capability.mutable_mount();
  capability.mutable_access_mode()->set_mode(v1::VolumeCapability::AccessMode::SINGLE_NODE_WRITER);
  return capability;
}

class Swarm {
 public:
  Swarm(const std::string& socket, std::string folder, const inspect::Terminal& terminal)
      : client_(socket, /*patient=*/true), folder_(std::move(folder)), terminal_(terminal) {}

  absl::Status Greet() const {
    for (const char* method :
         {"Identity/Probe", "Identity/GetPluginCapabilities",
          "Controller/ControllerGetCapabilities", "Node/NodeGetCapabilities", "Node/NodeGetInfo"}) {
      RETURN_IF_ERROR(Send(method, "").status());
    }
    return absl::OkStatus();
  }

  absl::Status CreateVolume() {
    Typed("docker volume create --driver sample:latest data");
    v1::CreateVolumeRequest create;
    create.set_name(kVolumeName);
    *create.add_volume_capabilities() = OneWriter();
    ASSIGN_OR_RETURN(const auto made, Show<v1::CreateVolumeResponse>("Controller", create));
    volume_ = made.volume();
    return absl::OkStatus();
  }

  absl::Status CreateService() const {
    Typed("docker service create --name db --mount type=cluster,src=data,dst=/data ...");
    auto attach = Taking<v1::ControllerPublishVolumeRequest>();
    attach.set_node_id(kNode);
    ASSIGN_OR_RETURN(const auto attached,
                     Show<v1::ControllerPublishVolumeResponse>("Controller", attach));

    auto stage = Taking<v1::NodeStageVolumeRequest>();
    *stage.mutable_publish_context() = attached.publish_context();
    stage.set_staging_target_path(folder_ + "/staged/data");
    RETURN_IF_ERROR(Show<v1::NodeStageVolumeResponse>("Node", stage).status());

    auto publish = Taking<v1::NodePublishVolumeRequest>();
    *publish.mutable_publish_context() = attached.publish_context();
    publish.set_staging_target_path(stage.staging_target_path());
    publish.set_target_path(TargetPath());
    return Show<v1::NodePublishVolumeResponse>("Node", publish).status();
  }

  // The fault: no NodeUnstageVolume comes between these two.
  absl::Status RemoveService() const {
    Typed("docker service rm db");
    v1::NodeUnpublishVolumeRequest unpublish;
    unpublish.set_volume_id(volume_id());
    unpublish.set_target_path(TargetPath());
    RETURN_IF_ERROR(Show<v1::NodeUnpublishVolumeResponse>("Node", unpublish).status());

    v1::ControllerUnpublishVolumeRequest detach;
    detach.set_volume_id(volume_id());
    detach.set_node_id(kNode);
    for (int tries = 1;; ++tries) {
      const auto answer = Show<v1::ControllerUnpublishVolumeResponse>("Controller", detach);
      if (!absl::IsFailedPrecondition(answer.status())) return answer.status();
      if (tries == kDetachTries) break;
      absl::SleepFor(absl::Milliseconds(100) * tries);
    }
    terminal_.Line({"      ... and so on, for ever"});
    return absl::OkStatus();
  }

  const std::string& volume_id() const { return volume_.volume_id(); }

 private:
  std::string TargetPath() const { return folder_ + "/published/data"; }

  template <typename Request>
  Request Taking() const {
    Request request;
    request.set_volume_id(volume_id());
    *request.mutable_volume_context() = volume_.volume_context();
    *request.mutable_volume_capability() = OneWriter();
    return request;
  }

  void Typed(const char* command) const {
    terminal_.Line({"  $ ", {command, inspect::Tone::kStrong}});
  }

  absl::StatusOr<std::string> Send(const std::string& method, std::string body) const {
    const rpc::Response response = client_.Call(
        {.method = "/csi.v1." + method, .body = std::move(body), .timeout = kSwarmsTimeout});
    if (!response.ok()) return rpc::ToStatus(response.status);
    return response.body.value_or("");
  }

  template <typename Response>
  absl::StatusOr<Response> Show(const std::string& service,
                                const google::protobuf::Message& request) const {
    std::string method = request.GetDescriptor()->name();
    method.erase(method.rfind("Request"));
    const absl::StatusOr<std::string> body =
        Send(service + "/" + method, request.SerializeAsString());
    terminal_.Line(
        {"      " + inspect::Padded(method, 27),
         {body.status().ToString(), body.ok() ? inspect::Tone::kGood : inspect::Tone::kBad}});
    RETURN_IF_ERROR(base::Within(method, body.status()));
    Response response;
    if (!response.ParseFromString(*body)) return absl::DataLossError(method + ": a garbled answer");
    return response;
  }

  const rpc::Client client_;
  const std::string folder_;
  const inspect::Terminal& terminal_;
  v1::Volume volume_;
};

}  // namespace

absl::StatusOr<std::string> PlaySwarm(const std::string& socket, const std::string& folder,
                                      const inspect::Terminal& terminal) {
  Swarm swarm(socket, folder, terminal);
  RETURN_IF_ERROR(swarm.Greet());
  RETURN_IF_ERROR(swarm.CreateVolume());
  RETURN_IF_ERROR(swarm.CreateService());
  RETURN_IF_ERROR(swarm.RemoveService());
  return swarm.volume_id();
}

}  // namespace shim::demo
