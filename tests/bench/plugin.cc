#include "bench/plugin.h"

#include <absl/time/clock.h>

#include <thread>

#include "lib/rpc/server.h"
#include "proxy/csi/fields.h"

namespace shim::bench {
namespace {

void AnswerIdly(const std::shared_ptr<rpc::Call>& call) {
  const rpc::Request& request = call->request();
  if (request.method.ends_with("/CreateVolume")) {
    csi::v1::CreateVolumeRequest asked;
    asked.ParseFromString(request.body);
    csi::v1::CreateVolumeResponse made;
    made.mutable_volume()->set_volume_id(asked.name());
    return call->Answer(rpc::Success(made.SerializeAsString()));
  }
  if (request.method.ends_with("/ControllerPublishVolume") &&
      request.body.find(kSlowNode) != std::string::npos) {
    return std::thread([call] {
             absl::SleepFor(kSlowAttach);
             call->Answer(rpc::Success(""));
           })
        .detach();
  }
  if (request.method.ends_with("/NodeGetCapabilities")) {
    csi::v1::NodeGetCapabilitiesResponse all;
    all.add_capabilities()->mutable_rpc()->set_type(
        csi::v1::NodeServiceCapability::RPC::STAGE_UNSTAGE_VOLUME);
    return call->Answer(rpc::Success(all.SerializeAsString()));
  }
  call->Answer(rpc::Success(""));
}

}  // namespace

void ServeIdlePlugin(const std::string& socket) {
  const auto server = rpc::Server::Listen(socket, AnswerIdly, {.inline_handler = true}).value();
  while (true) absl::SleepFor(absl::Hours(1));
}

}  // namespace shim::bench
