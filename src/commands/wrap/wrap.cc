#include "commands/wrap/wrap.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cstdio>
#include <filesystem>

#include "commands/wrap/kept_disks.h"
#include "commands/wrap/readiness.h"
#include "commands/wrap/replacement.h"
#include "commands/wrap/swap.h"
#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::wrap {
namespace {

namespace fs = std::filesystem;
using Action = Request::Action;

absl::Status CheckName(const std::string& name) {
  const std::string full = FullName(name);
  const std::string repository = full.substr(0, full.rfind(':'));
  if (!repository.empty() && !full.ends_with(':') &&
      repository.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-/:") ==
          std::string::npos) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "\"" + name + "\" is no plugin name: expected NAME[:TAG], with NAME in lower case");
}

// With no "/" at its end, and no links.
std::string RealPath(const std::string& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").parent_path();
}

absl::Status CheckOutput(const Request& request) {
  std::error_code error;
  const std::string& output = request.output;
  if (fs::exists(output, error) &&
      !(fs::is_directory(output, error) && fs::is_empty(output, error))) {
    return absl::InvalidArgumentError("--output " + output + " exists, and is no empty folder");
  }
  if ((RealPath(output) + "/").starts_with(RealPath(request.source + "/rootfs") + "/")) {
    return absl::InvalidArgumentError("--output " + output + " is inside the source");
  }
  return absl::OkStatus();
}

// The folder appears whole or not at all.
absl::Status WriteOutput(const Plugin& plugin, const std::string& output, const Console& console) {
  const std::string target = RealPath(output);
  RETURN_IF_ERROR(os::MakeFolders(os::Parent(target), 0755));
  ASSIGN_OR_RETURN(const auto scratch, os::TemporaryFolder::Make(os::Parent(target)));
  const std::string whole = scratch / "plugin";
  RETURN_IF_ERROR(os::MakeFolders(whole, 0755));
  Progress progress(console, "Writing " + output, plugin.contents.bytes());
  RETURN_IF_ERROR(tar::WriteFolder(plugin.Files(progress), whole));
  if (rename(whole.c_str(), target.c_str()) != 0) return os::Error("cannot write " + output);
  return absl::OkStatus();
}

// The plugin's own, such as its token.
std::vector<std::string> UnsetVariables(const Plugin& plugin) {
  const std::vector<std::string>& kept = plugin.settings.kept;
  std::vector<std::string> names;
  for (const Json& variable : http::Items(plugin.config, {"env"})) {
    const std::string name = http::Text(variable, {"name"});
    if (http::Text(variable, {"value"}).empty() && !http::Items(variable, {"settable"}).empty() &&
        !name.starts_with("CSI_SHIM_") && std::find(kept.begin(), kept.end(), name) == kept.end()) {
      names.push_back(name);
    }
  }
  return names;
}

class WrapCommand {
 public:
  WrapCommand(const Request& request, const Console& console, http::Endpoint endpoint)
      : request_(request), console_(console), docker_(std::move(endpoint)) {}

  absl::Status Write() const {
    RETURN_IF_ERROR(CheckOutput(request_));
    ASSIGN_OR_RETURN(const Source source, ReadSource(docker_, request_, console_));
    ASSIGN_OR_RETURN(const Plugin plugin, Wrap(source, request_, nullptr, "", console_));
    RETURN_IF_ERROR(WriteOutput(plugin, request_.output, console_));
    Tell("Set these again, as their values were left out: ", plugin.settings.kept);
    console_.Say(absl::StrCat("Wrote ", request_.output, ". Next: docker plugin create ",
                              request_.name.empty() ? "NAME" : request_.name, " ",
                              request_.output));
    return absl::OkStatus();
  }

  absl::Status Create() const {
    const std::string name = FullName(request_.name);
    ASSIGN_OR_RETURN(const Json present, FindPlugin(docker_, name));
    if (!present.is_null()) {
      return absl::AlreadyExistsError(name +
                                      " is installed already: choose another --name, or "
                                      "add --replace");
    }
    ASSIGN_OR_RETURN(const Source source, ReadSource(docker_, request_, console_));
    const std::string host_root = FindHost(docker_).value_or(Host()).root;
    ASSIGN_OR_RETURN(const Plugin plugin, Wrap(source, request_, nullptr, host_root, console_));
    RETURN_IF_ERROR(CreatePlugin(docker_, name, [&](const tar::Sink& sink) {
      Progress progress(console_, "Creating " + name, plugin.contents.bytes());
      return tar::WriteArchive(plugin.Files(progress), sink);
    }));
    if (absl::Status set = SetPlugin(docker_, name, plugin.settings.assignments); !set.ok()) {
      RemovePlugin(docker_, name).IgnoreError();
      return set;
    }
    TellSettings(plugin);
    Tell("Settings for docker plugin set, if you need them: ", UnsetVariables(plugin));
    console_.Say(absl::StrCat("Created ", name, ". Next: docker plugin enable ", name));
    return absl::OkStatus();
  }

  absl::Status Exchange() const {
    ASSIGN_OR_RETURN(const std::string name, InstalledName(docker_, request_.target()));
    ASSIGN_OR_RETURN(const Host host, FindHost(docker_));
    ASSIGN_OR_RETURN(Swap swap, Swap::Open(docker_, host, name, console_));
    const absl::StatusOr<Replacement> plan = Replacement::Plan(docker_, host, request_, console_);
    if (absl::IsNotFound(plan.status())) return absl::InvalidArgumentError(plan.status().message());
    RETURN_IF_ERROR(plan.status());
    const bool needed =
        request_.action == Action::kUndo && SwarmNeedsShim(docker_, host, plan->old);
    if (plan->next) {
      if (EndsProtection(request_) &&
          (request_.action == Action::kUndo || HasDockerSocket(plan->old))) {
        ASSIGN_OR_RETURN(const std::string warning, CheckKeptDisks(docker_, name, request_));
        if (!warning.empty()) console_.Say(warning);
      }
      RETURN_IF_ERROR(swap.Exchange(plan->old, plan->installed, *plan->next));
      TellSettings(*plan->next);
    } else if (!swap.resumed() && request_.action == Action::kUndo) {
      return absl::InvalidArgumentError(name + " is not wrapped");
    } else if (!swap.resumed()) {
      console_.Say(name + " has this shim and these options already.");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const bool enabled, swap.Finish());
    return TellOutcome(name, enabled, swap.recreated() || needed, host);
  }

 private:
  void Tell(const std::string& what, const std::vector<std::string>& names) const {
    if (!names.empty()) console_.Say(what + absl::StrJoin(names, ", "));
  }

  void TellSettings(const Plugin& plugin) const {
    Tell("Settings kept: ", plugin.settings.kept);
    Tell("Settings that no longer apply: ", plugin.settings.dropped);
  }

  absl::Status TellOutcome(const std::string& name, bool enabled, bool needs_restart,
                           const Host& host) const {
    const bool undone = request_.action == Action::kUndo;
    console_.Say(absl::StrCat(name, undone ? " is unwrapped" : " is wrapped",
                              enabled ? " and enabled." : ", and still disabled."));
    if (host.manager && enabled && !undone) {
      ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name));
      if (!AwaitClusterView(host, http::Text(plugin, {"Id"}))) {
        console_.Say(
            "Its shim does not see the swarm (csi-shim status says why), so it cannot make up "
            "for detaches that Swarm drops when its leader changes.");
      }
    }
    if (host.in_swarm && needs_restart) {
      console_.Say(
          "Restart dockerd now (systemctl restart docker): until then, Swarm goes on "
          "with the socket and the capabilities of the old plugin.");
    }
    if (host.autolock && needs_restart)
      console_.Say(
          "This manager then stays locked until you run docker swarm unlock. Do that before you "
          "restart another.");
    return absl::OkStatus();
  }

  const Request& request_;
  const Console& console_;
  docker::Client docker_;
};

}  // namespace

bool Request::has_other_source() const { return FullName(source) != FullName(target()); }

absl::Status CheckRequest(const Request& request) {
  if (request.source.empty()) return absl::InvalidArgumentError("SOURCE is empty");
  if (request.action != Action::kCreate && !request.output.empty()) {
    return absl::InvalidArgumentError("--output cannot be given with --replace or --undo");
  }
  if (request.action == Action::kCreate && request.name.empty() && request.output.empty()) {
    return absl::InvalidArgumentError("give the new plugin a --name, or say --output or --replace");
  }
  if (request.action == Action::kUndo &&
      (request.options != Options() ||
       (!request.name.empty() && FullName(request.name) != FullName(request.source)))) {
    return absl::InvalidArgumentError("--undo takes only the wrapped plugin's name");
  }
  if (request.force && request.action == Action::kCreate)
    return absl::InvalidArgumentError("--force is only for --undo and --replace");
  if (!request.name.empty()) RETURN_IF_ERROR(CheckName(request.name));
  return CheckOptions(request.options);
}

absl::Status Run(const Request& request, const Console& console) {
  RETURN_IF_ERROR(CheckRequest(request));
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", request.environment));
  const WrapCommand command(request, console, std::move(endpoint));
  if (request.action != Action::kCreate) return command.Exchange();
  return request.output.empty() ? command.Create() : command.Write();
}

}  // namespace shim::wrap
