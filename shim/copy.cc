#include <csignal>
#include <filesystem>
#include <iostream>

#include "commands/copy/local_volume.h"
#include "commands/copy/protocol.h"
#include "commands/copy/stream.h"
#include "core/model/unfinished.h"
#include "lib/docker/own_image.h"
#include "order_options.h"
#include "state_options.h"

namespace shim {
namespace {

// Gives the plugin whose shim makes the copy.
absl::StatusOr<std::string> SetSource(const std::string& source, const Engine& engine,
                                      const std::vector<Engine>& engines,
                                      mover::pb::Request& request) {
  if (const size_t colon = source.find(':'); colon != std::string::npos) {
    request.set_source(source.substr(colon + 1));
    if (colon == 0 || request.source().empty() ||
        request.source().find_first_of("{/") != std::string::npos)
      return absl::InvalidArgumentError("a local volume is written NODE:NAME");
    ASSIGN_OR_RETURN(const mover::Node node, engine.platform->FindNode(source.substr(0, colon)));
    request.set_source_node(node.id);
    return request.target_driver();
  }
  const absl::StatusOr<Located> found = Locate(engines, source);
  if (absl::IsNotFound(found.status()))
    return absl::NotFoundError(base::Why(found.status()) + "; a local volume is written NODE:NAME");
  RETURN_IF_ERROR(found.status());
  request.set_source(found->volume.name);
  if (request.source() == request.target())
    return absl::InvalidArgumentError("the source and the target are the same volume");
  if (found->engine.platform == engine.platform) return found->volume.driver;
  if (!engine.standalone || !found->engine.standalone)
    return absl::InvalidArgumentError("the two are in different engines: use a backup for that");
  // On a host, each plugin's shim knows the others' volumes only as Docker does.
  request.set_source_node(swarm::kHostId);
  return request.target_driver();
}

absl::Status RunCopy(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Engine> engines, EnginesFor(arguments));
  mover::pb::Request request;
  request.set_kind("copy");
  ASSIGN_OR_RETURN(const Engine engine,
                   SetTarget(arguments, engines, arguments.Get("TARGET"), request));
  ASSIGN_OR_RETURN(const std::string driver,
                   SetSource(arguments.Get("SOURCE"), engine, engines, request));
  if (engine.nomad) {
    request.set_image(arguments.Get("--image", "busybox:1"));
    std::error_code error;
    request.set_program(std::filesystem::canonical(docker::kOwnProgram, error));
  }
  ASSIGN_OR_RETURN(const disks::Patience patience, OrderPatience(arguments));
  ASSIGN_OR_RETURN(const auto outcome,
                   mover::CarryOutOnce(*engine.platform, driver, request, patience));
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) terminal.Json(outcome);
  RETURN_IF_ERROR(base::Within("cannot copy " + arguments.Get("SOURCE"), Conclude(outcome)));
  if (arguments.Has("--json")) return absl::OkStatus();
  terminal.Line({absl::StrFormat("%s is whole: %.0f files with %s are copied and checked.",
                                 arguments.Get("TARGET"), outcome.files(),
                                 base::SizeText(static_cast<int64_t>(outcome.bytes())))});
  return absl::OkStatus();
}

absl::Status RunCopyTask(const Arguments& arguments, const std::string& folder, bool fills) {
  if (arguments.Has("--local")) {
    return copy::CheckLocalSource(docker::Client({.socket_path = tasks::kDockerSocket}),
                                  arguments.Get("--local"));
  }
  const std::string key = os::Environment()[copy::kKeyVariable];
  if (key.empty()) return absl::InvalidArgumentError("it has no key");
  const copy::Say say = [](const std::string& line) { std::cout << line << '\n' << std::flush; };
  const auto on_port = [&](const std::string& port) {
    say(absl::StrCat(copy::kListens, " ", port));
  };
  ASSIGN_OR_RETURN(copy::Channel channel,
                   arguments.Has("--listen")
                       ? copy::Channel::Accept(arguments.Get("--listen"), key, on_port)
                       : copy::Channel::Connect(arguments.Get("--connect"), key));
  return fills ? copy::Receive(folder, channel, say) : copy::Send(folder, channel, say);
}

int CopyTaskStatus(const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  // As a container's first process it gets only the signals that it asks for.
  std::signal(SIGTERM, [](int signal) { _exit(128 + signal); });
  if (const std::string output = os::Environment()[tasks::kOutputVariable]; !output.empty()) {
    if (std::freopen(output.c_str(), "a", stdout) != nullptr) dup2(STDOUT_FILENO, STDERR_FILENO);
  }
  const bool fills = arguments.Get("ROLE") == core::kFillRole;
  const std::string folder = arguments.Get("--folder", tasks::kMountPoint);
  const absl::Status prepared = fills ? copy::PrepareTarget(folder) : absl::OkStatus();
  const absl::Status status = prepared.ok() ? RunCopyTask(arguments, folder, fills) : prepared;
  const int usual = Exit(status);
  if (absl::IsAborted(status)) return copy::kPeerLost;
  return absl::IsAlreadyExists(prepared) ? copy::kHasData : usual;
}

const bool kCopyRegistered = RegisterInspecting(
    {.name = "copy",
     .summary = "Copy a volume, or a node's local Docker volume, into an empty volume",
     .options = {{"SOURCE", "", "A volume, or NODE:NAME for a local one", kRequired, kVolumes},
                 {"TARGET", "", "A volume that is empty", kRequired, kVolumes},
                 {"--driver", "PLUGIN", "Create the target with this plugin, if it is missing"},
                 {"--opt", "KEY=VALUE", "An option for that", kRepeats},
                 {"--image", "IMAGE", "On Nomad, any image for its tasks. Default: busybox:1"},
                 {"--timeout", "DURATION", "Then cancel it. Default: none"}},
     .examples =
         {"csi-shim copy node1:app_data pgdata --driver nfs --opt server=nas --opt share=/export",
          "csi-shim copy pgdata pgdata-ssd"}},
    RunCopy);

const bool kCopyTaskRegistered =
    Register({.name = "copy-task",
              .summary = "Read or write one end of a copy: the task that copy runs",
              .options = {{"ROLE", "", "look, send or fill", kRequired},
                          {"--local", "NAME", "For look: the local volume"},
                          {"--folder", "FOLDER", "The volume"},
                          {"--listen", "HOST", "Wait there for the other end"},
                          {"--connect", "HOST:PORT", "Where the other end waits"}},
              .hidden = true,
              .run = CopyTaskStatus});

}  // namespace
}  // namespace shim
