#include "commands/demo/demo.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/statusor.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "commands/inspect/traces.h"
#include "commands/sample/backend.h"
#include "commands/sample/plugin.h"
#include "csi.pb.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "lib/process/program.h"
#include "lib/rpc/client.h"
#include "proxy/trace/writer.h"

namespace shim::demo {
namespace {

namespace v1 = ::csi::v1;
using inspect::Tone;

constexpr char kVolumeName[] = "data";
constexpr char kNode[] = "node-1";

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
  Swarm(std::string folder, const inspect::Terminal& terminal)
      : client_(folder + "/csi.sock", /*patient=*/true),
        folder_(std::move(folder)),
        terminal_(terminal) {}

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

  void Typed(const char* command) const { terminal_.Line({"  $ ", {command, Tone::kStrong}}); }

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
    terminal_.Line({"      " + inspect::Padded(method, 27),
                    {body.status().ToString(), body.ok() ? Tone::kGood : Tone::kBad}});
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

// Makes the calls that Docker 28 makes for `volume create`, `service create` and `service rm`, and
// prints each with its answer. The socket and all mounts are in `folder`. Gives the volume's ID,
// whether or not the detach at the end was refused.
absl::StatusOr<std::string> PlaySwarm(const std::string& folder,
                                      const inspect::Terminal& terminal) {
  Swarm swarm(folder, terminal);
  RETURN_IF_ERROR(swarm.Greet());
  RETURN_IF_ERROR(swarm.CreateVolume());
  RETURN_IF_ERROR(swarm.CreateService());
  RETURN_IF_ERROR(swarm.RemoveService());
  return swarm.volume_id();
}

// The sockets below it must fit a socket address.
constexpr size_t kLongestTemporaryFolder = 48;

// Prints and checks how it ended, by the storage's own records and not by anyone's answers.
absl::Status Conclude(const inspect::Terminal& terminal, const std::string& folder,
                      const std::string& volume_id, bool should_be_free) {
  ASSIGN_OR_RETURN(
      const sample::Disk disk,
      sample::Backend(folder + "/storage").Find(sample::Backend::Kind::kVolume, volume_id));
  const bool is_free = disk.attachments.empty() && disk.stages.empty() && disk.publishes.empty();
  terminal.Line({"  => ", is_free ? inspect::Words("created: free for any node", Tone::kGood)
                                  : inspect::Words("stuck: in use, with no user", Tone::kBad)});
  terminal.Line();
  if (is_free == should_be_free) return absl::OkStatus();
  return absl::InternalError(is_free ? "the volume was freed without the shim"
                                     : "the shim did not free the volume");
}

absl::Status Directly(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line(
      {{"1. Swarm's calls, straight to a plugin that insists on CSI's order", Tone::kStrong}});
  RETURN_IF_ERROR(os::MakeFolders(folder + "/published"));
  const sample::Options options = {
      .root = folder + "/storage", .node_id = kNode, .make_staging = true, .no_mounts = true};
  ASSIGN_OR_RETURN(const auto plugin, sample::Plugin::Listen(folder + "/csi.sock", options));
  ASSIGN_OR_RETURN(const std::string id, PlaySwarm(folder, terminal));
  return Conclude(terminal, folder, id, /*should_be_free=*/false);
}

// Its log goes to a file, so that it does not break into the story.
absl::StatusOr<pid_t> StartShim(const std::string& folder) {
  std::error_code error;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return os::Error("cannot find this program in /proc", error.value());
  ASSIGN_OR_RETURN(const os::Descriptor log, os::Open(folder + "/log", O_WRONLY | O_CREAT));
  const os::Descriptor errors(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  const absl::Cleanup restore = [&errors] { dup2(errors.get(), STDERR_FILENO); };
  dup2(log.get(), STDERR_FILENO);
  return process::Start(
      {.words = {self, "serve", "--engine", "swarm", "--listen", folder + "/csi.sock",
                 "--state-dir", folder + "/state", "--", self, "sample-plugin", "--root",
                 folder + "/storage", "--node-id", kNode, "--no-mounts"},
       .environment = {{"CSI_SHIM_DOCKER_HOST", "none"}}});
}

absl::Status ThroughShim(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line({{"2. The same calls, through csi-shim", Tone::kStrong}});
  RETURN_IF_ERROR(os::MakeFolders(folder + "/published"));
  ASSIGN_OR_RETURN(const pid_t shim, StartShim(folder));
  const absl::StatusOr<std::string> id = PlaySwarm(folder, terminal);
  kill(shim, SIGTERM);
  waitpid(shim, nullptr, 0);
  if (!id.ok()) {
    return absl::InternalError(base::Why(id.status()) + "; the shim's log: " +
                               os::ReadFile(folder + "/log", 1 << 16).value_or(""));
  }
  return Conclude(terminal, folder, *id, /*should_be_free=*/true);
}

absl::Status ShowTrace(const inspect::Terminal& terminal, const std::string& folder) {
  terminal.Line({{"3. What the plugin got: csi-shim trace --volume data", Tone::kStrong}});
  const inspect::TraceQuery query = {.volumes = {kVolumeName}};
  ASSIGN_OR_RETURN(auto traces, inspect::Traces::Open({}, trace::DefaultPath(folder + "/state"),
                                                      query, absl::Now()));
  inspect::Timeline timeline(terminal);
  inspect::PrintTraces(terminal, traces, &timeline, /*follow=*/false);
  return absl::OkStatus();
}

}  // namespace

absl::Status Run(const inspect::Terminal& terminal) {
  std::signal(SIGPIPE, SIG_IGN);  // The folder is removed even if the reader leaves early.
  const std::string wished = os::Environment()["TMPDIR"];
  const bool usable = wished.starts_with('/') && wished.size() <= kLongestTemporaryFolder;
  ASSIGN_OR_RETURN(const auto folder, os::TemporaryFolder::Make(usable ? wished : "/tmp"));
  RETURN_IF_ERROR(Directly(terminal, folder / "1"));
  RETURN_IF_ERROR(ThroughShim(terminal, folder / "2"));
  return ShowTrace(terminal, folder / "2");
}

}  // namespace shim::demo
