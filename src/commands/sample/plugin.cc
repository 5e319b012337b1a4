#include "commands/sample/plugin.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>

#include "commands/sample/disk_server.h"
#include "commands/sample/faults.h"
#include "commands/sample/services.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/rpc/server.h"
#include "proxy/csi/fields.h"

namespace shim::sample {
namespace {

using google::protobuf::Message;

constexpr absl::Duration kHangPoll = absl::Milliseconds(20);
constexpr absl::Duration kDrain = absl::Seconds(5);

Visit VisitFor(const std::string& path, const Message& request, const std::string& node) {
  Visit visit = {.method = path.substr(path.rfind('/') + 1),
                 .node = node,
                 .volume_id = csi::VolumeIn(request),
                 .name = csi::TextIn(request, {"name", "snapshot_id"}),
                 .node_id = csi::TextIn(request, {"node_id"}),
                 .path = csi::TextIn(request, {"target_path", "volume_path"}),
                 .start = absl::Now()};
  if (visit.path.empty()) visit.path = csi::TextIn(request, {"staging_target_path"});
  for (const char* name : {"parameters", "volume_context"}) {
    for (const auto& [key, value] : csi::MapIn(request, name)) visit.keys.insert(key);
  }
  for (const pb::VolumeCapability* capability : csi::CapabilitiesIn(request)) {
    visit.fs_type = capability->mount().fs_type();
    visit.mount_flags = capability->mount().mount_flags_size();
  }
  return visit;
}

bool Changes(const Visit& visit) {
  return core::MethodNamed(visit.method).value_or(core::Method::kValidate) !=
         core::Method::kValidate;
}

bool Applies(const Fault& fault, const Visit& visit) {
  return (fault.method == "*" ? Changes(visit) : fault.method == visit.method) &&
         (fault.node.empty() ||
          fault.node == (visit.node_id.empty() ? visit.node : visit.node_id)) &&
         (fault.volume.empty() || fault.volume == visit.volume_id || fault.volume == visit.name) &&
         (fault.while_exists.empty() || os::Exists(fault.while_exists));
}

class Service final : public Plugin {
 public:
  explicit Service(Options options) : options_(std::move(options)), backend_(options_.root) {}

  absl::Status Listen(const std::string& socket) {
    if (!options_.secret.empty() && options_.secret.find('=') == std::string::npos) {
      return absl::InvalidArgumentError("the secret must be written KEY=VALUE");
    }
    if ((options_.no_attach || options_.no_stage) &&
        !(options_.serve_disks.empty() && options_.disk_server.empty())) {
      return absl::InvalidArgumentError("a disk needs both its attach and its stage");
    }
    ASSIGN_OR_RETURN(given_faults_, ParseFaults(options_.faults));
    for (Fault& fault : given_faults_)
      absl::StrAppend(&fault.text, " #", absl::GetCurrentTimeNanos());
    RETURN_IF_ERROR(backend_.Prepare());
    AddIdentity(methods_);
    if (!options_.no_controller) AddController(methods_, options_);
    if (!options_.no_node) {
      AddNode(methods_, options_);
      if (!options_.disk_server.empty()) AddDiskNode(methods_);
      RETURN_IF_ERROR(JoinAsNode());
    }
    if (!options_.serve_disks.empty()) {
      const auto controller = [this](const std::string& method, const std::string& body) {
        return Handle({method, body});
      };
      ASSIGN_OR_RETURN(os::Descriptor listener, Connection::Listen(options_.serve_disks));
      disk_server_.emplace(std::move(listener), backend_, controller);
    }
    ASSIGN_OR_RETURN(
        server_, rpc::Server::Listen(socket, [this](const auto& call) {
          absl::StatusOr<std::string> body = Handle(call->request());
          call->Answer(body.ok() ? rpc::Success(*std::move(body)) : rpc::Failure(body.status()));
        }));
    return absl::OkStatus();
  }

  ~Service() override {
    stopping_.Notify();
    if (server_) server_->Drain(kDrain);
  }

 private:
  absl::Status JoinAsNode() {
    ASSIGN_OR_RETURN(const os::Descriptor lock, backend_.Lock());
    // A second plugin on the node may be in a container that does not see the first one's mounts.
    if (!backend_.IsAlive(options_.node_id)) {
      Visit none;
      for (const std::string& id : backend_.Ids(Kind::kVolume)) {
        absl::StatusOr<Disk> volume = backend_.Find(Kind::kVolume, id);
        if (volume.ok())
          RETURN_IF_ERROR(ForgetLostMounts({options_, backend_, none, devices_}, *volume));
      }
    }
    ASSIGN_OR_RETURN(alive_, backend_.Live(options_.node_id));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Handle(const rpc::Request& call) {
    const auto method = methods_.find(call.method);
    if (method == methods_.end()) return absl::UnimplementedError("no method " + call.method);
    if (!options_.disk_server.empty() && call.method.starts_with("/csi.v1.Controller/")) {
      ASSIGN_OR_RETURN(const Connection server, Connection::Dial(options_.disk_server));
      return server.Ask(call.method, call.body);
    }
    const std::unique_ptr<Message> request(method->second.request->New());
    if (!request->ParseFromString(call.body)) {
      return absl::InvalidArgumentError("the request does not decode");
    }
    Visit visit = VisitFor(call.method, *request, options_.node_id);
    if (options_.device_names && visit.method == "ControllerPublishVolume") PickDevice(visit);
    const absl::Cleanup forget_device = [&] {
      const std::lock_guard lock(mutex_);
      picked_.erase({visit.node_id, visit.device});
    };
    const bool logged = !options_.no_log && core::MethodNamed(visit.method);
    if (logged) backend_.LogStart(visit);
    absl::StatusOr<std::string> answer = Run(method->second, *request, visit);
    visit.status = answer.status();
    if (logged) backend_.LogEnd(visit);
    return answer;
  }

  absl::StatusOr<std::string> Run(const Method& method, const Message& request, Visit& visit) {
    RETURN_IF_ERROR(CheckSecret(request, visit));
    ASSIGN_OR_RETURN(const std::vector<Fault> faults, DueFaults(visit));
    RETURN_IF_ERROR(Suffer(faults, visit, false));
    os::Descriptor lock;
    if (!visit.volume_id.empty() || Changes(visit)) {
      ASSIGN_OR_RETURN(lock, backend_.Lock());
    }
    ASSIGN_OR_RETURN(std::string answer,
                     method.run({options_, backend_, visit, devices_}, request));
    lock.Close();
    RETURN_IF_ERROR(Suffer(faults, visit, true));
    return answer;
  }

  absl::Status CheckSecret(const Message& request, const Visit& visit) const {
    if (options_.secret.empty() || !Changes(visit) || !csi::Has(request, "secrets"))
      return absl::OkStatus();
    for (const auto& [key, value] : csi::MapIn(request, "secrets")) {
      if (absl::StrCat(key, "=", value) == options_.secret) return absl::OkStatus();
    }
    const std::string key = options_.secret.substr(0, options_.secret.find('='));
    return absl::UnauthenticatedError("the secret \"" + key + "\" is missing or wrong");
  }

  // As a cloud's plugin does: it knows the names in use, and those that it is about to use itself.
  void PickDevice(Visit& visit) {
    const std::lock_guard lock(mutex_);
    for (int n = 1;; ++n) {
      visit.device = absl::StrCat("/dev/sample", n);
      if (os::Exists(backend_.DeviceFile(visit.node_id, visit.device))) continue;
      if (picked_.emplace(visit.node_id, visit.device).second) return;
    }
  }

  // A rule's text is made unique to this run, or to this writing of the file, to count its `times`.
  absl::StatusOr<std::vector<Fault>> Faults() const {
    const std::string path = options_.root + "/faults";
    struct stat file = {};
    if (stat(path.c_str(), &file) != 0) return given_faults_;
    absl::StatusOr<std::vector<Fault>> faults =
        ParseFaults(os::ReadFile(path, 1 << 20).value_or(""));
    RETURN_IF_ERROR(base::Within(path, faults.status()));
    for (Fault& fault : *faults) {
      if (!fault.times || fault.hang) continue;
      absl::StrAppend(&fault.text, " #", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec);
    }
    faults->insert(faults->end(), given_faults_.begin(), given_faults_.end());
    return faults;
  }

  absl::StatusOr<std::vector<Fault>> DueFaults(const Visit& visit) const {
    ASSIGN_OR_RETURN(const std::vector<Fault> faults, Faults());
    std::vector<Fault> due;
    for (const Fault& fault : faults) {
      if (!Applies(fault, visit)) continue;
      if (fault.times) {
        ASSIGN_OR_RETURN(const os::Descriptor lock, backend_.Lock());
        ASSIGN_OR_RETURN(const int64_t count, backend_.Count(fault.text));
        if (count > *fault.times) continue;
      }
      due.push_back(fault);
    }
    return due;
  }

  bool StillHolds(const Fault& fault, const Visit& visit) const {
    const std::vector<Fault> now = Faults().value_or(std::vector<Fault>());
    return Applies(fault, visit) &&
           std::ranges::any_of(now, [&](const Fault& other) { return other.text == fault.text; });
  }

  // The work goes on when its caller has left, as it does in a cloud.
  absl::Status Suffer(const std::vector<Fault>& faults, const Visit& visit, bool after) {
    for (const Fault& fault : faults) {
      if (fault.after != after) continue;
      RETURN_IF_ERROR(Pause(fault.delay));
      while (fault.hang && StillHolds(fault, visit)) RETURN_IF_ERROR(Pause(kHangPoll));
      if (fault.crash) std::_Exit(2);  // As a Go program does after a panic.
      RETURN_IF_ERROR(absl::Status(fault.fail, "the sample plugin was told to fail"));
    }
    return absl::OkStatus();
  }

  absl::Status Pause(absl::Duration duration) {
    if (duration <= absl::ZeroDuration()) return absl::OkStatus();
    return stopping_.WaitForNotificationWithTimeout(duration)
               ? absl::UnavailableError("the sample plugin is stopping")
               : absl::OkStatus();
  }

  const Options options_;
  const Backend backend_;
  Methods methods_;
  std::vector<Fault> given_faults_;
  os::Descriptor alive_;
  Devices devices_;  // Under the backend's lock.

  absl::Notification stopping_;
  std::mutex mutex_;
  std::set<std::pair<std::string, std::string>> picked_;  // Node and device.

  std::optional<DiskServer> disk_server_;
  std::unique_ptr<rpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Plugin>> Plugin::Listen(const std::string& socket, Options options) {
  auto service = std::make_unique<Service>(std::move(options));
  RETURN_IF_ERROR(service->Listen(socket));
  return service;
}

}  // namespace shim::sample
