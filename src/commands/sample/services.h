#pragma once

#include <functional>
#include <map>

#include "commands/sample/backend.h"
#include "commands/sample/nbd_device.h"
#include "commands/sample/options.h"
#include "core/model/request.h"
#include "csi.pb.h"

// CSI's methods, each a function from a request to its answer. They run under the backend's lock.
namespace shim::sample {

namespace pb = ::csi::v1;
using Kind = Backend::Kind;
using Devices = std::map<std::string, std::unique_ptr<NbdDevice>>;  // By volume.

struct Scene {
  const Options& options;
  const Backend& backend;
  Visit& visit;
  Devices& devices;

  // Notes a call that breaks CSI's order, and refuses it unless the plugin is lax.
  absl::Status OutOfOrder(const std::string& what) const {
    visit.violation = what;
    return options.lax ? absl::OkStatus() : absl::FailedPreconditionError(what);
  }
};

struct Method {
  const google::protobuf::Message* request;  // An empty one.
  std::function<absl::StatusOr<std::string>(const Scene&, const google::protobuf::Message&)> run;
};
using Methods = std::map<std::string, Method>;  // By path, such as "/csi.v1.Identity/Probe".

// The method's name follows from the request's.
template <typename Request, typename Answer>
void Add(Methods& methods, const std::string& service,
         absl::Status (*run)(const Scene&, const Request&, Answer&)) {
  const std::string type(Request::descriptor()->name());
  methods["/csi.v1." + service + "/" + type.substr(0, type.rfind("Request"))] = {
      &Request::default_instance(),
      [run](const Scene& scene,
            const google::protobuf::Message& request) -> absl::StatusOr<std::string> {
        Answer answer;
        absl::Status status = run(scene, static_cast<const Request&>(request), answer);
        if (!status.ok()) return status;
        return answer.SerializeAsString();
      }};
}

template <typename... Runs>
void AddAll(Methods& methods, const std::string& service, Runs... runs) {
  (Add(methods, service, runs), ...);
}

void AddIdentity(Methods& methods);
void AddController(Methods& methods, const Options& options);
void AddNode(Methods& methods, const Options& options);
// Replaces those of AddNode that touch a volume.
void AddDiskNode(Methods& methods);

absl::Status BindMount(const Scene& scene, const std::string& from, const std::string& to,
                       const pb::VolumeCapability& capability, bool read_only);

// Drops this node's stages and publishes that a reboot or a restart has undone.
absl::Status ForgetLostMounts(const Scene& scene, Disk& volume);

inline absl::Status CheckCapability(const pb::VolumeCapability& capability) {
  if (capability.has_mount() && capability.has_access_mode()) return absl::OkStatus();
  return absl::InvalidArgumentError("the capability must ask for a mount, with an access mode");
}

inline void AddUsage(pb::NodeGetVolumeStatsResponse& answer, pb::VolumeUsage::Unit unit,
                     uint64_t used, uint64_t total) {
  pb::VolumeUsage& usage = *answer.add_usage();
  usage.set_unit(unit);
  usage.set_total(static_cast<int64_t>(total));
  usage.set_used(static_cast<int64_t>(used));
  usage.set_available(std::max<int64_t>(usage.total() - usage.used(), 0));
}

inline bool IsSingleNode(const pb::VolumeCapability& capability) {
  return core::IsSingleNode(static_cast<core::Access>(capability.access_mode().mode()));
}

}  // namespace shim::sample
