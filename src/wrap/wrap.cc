#include "wrap/wrap.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cstdio>
#include <filesystem>

#include "base/status.h"
#include "base/text.h"
#include "os/file.h"
#include "wrap/plugin.h"
#include "wrap/readiness.h"
#include "wrap/swap.h"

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
  if (!request.name.empty()) RETURN_IF_ERROR(CheckName(request.name));
  return CheckOptions(request.options);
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
  Progress progress(console, "Writing " + output, plugin.inventory.bytes());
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
    ASSIGN_OR_RETURN(const Source source, ReadSource());
    ASSIGN_OR_RETURN(const Plugin plugin, Wrap(source));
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
    ASSIGN_OR_RETURN(const Source source, ReadSource());
    ASSIGN_OR_RETURN(const Plugin plugin, Wrap(source));
    RETURN_IF_ERROR(CreatePlugin(docker_, name, [&](const tar::Sink& sink) {
      Progress progress(console_, "Creating " + name, plugin.inventory.bytes());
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
    const std::string& given = request_.name.empty() ? request_.source : request_.name;
    ASSIGN_OR_RETURN(const Json named, FindPlugin(docker_, given));
    const std::string name = named.is_null() ? FullName(given) : http::Text(named, {"Name"});
    ASSIGN_OR_RETURN(const Host host, FindHost(docker_));
    ASSIGN_OR_RETURN(Swap swap, Swap::Open(docker_, host, name, console_));
    ASSIGN_OR_RETURN(const Json old, FindPlugin(docker_, name));
    if (old.is_null()) return absl::InvalidArgumentError("no plugin " + name + " is installed");
    ASSIGN_OR_RETURN(const Source installed, ReadInstalled(host, old, Files::kAsTheyAre));
    ASSIGN_OR_RETURN(std::optional<Plugin> next, Replacement(installed, host));
    if (next) {
      next->keeps_files = !HasOtherSource(installed);
      RETURN_IF_ERROR(swap.Exchange(old, installed, *next));
      TellSettings(*next);
    } else if (!swap.resumed()) {
      return absl::InvalidArgumentError(name + " is not wrapped");
    }
    return TellOutcome(name, swap.Finish(), host);
  }

 private:
  absl::StatusOr<Source> ReadSource() const {
    const std::string& text = request_.source;
    if (text.starts_with('/') || text.starts_with('.') || os::Exists(text + "/config.json")) {
      return ReadFolder(text);
    }
    ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, text));
    if (!plugin.is_null()) {
      ASSIGN_OR_RETURN(const Host host, FindHost(docker_));
      return ReadInstalled(host, plugin, Files::kAsInstalled);
    }
    const auto scratch = request_.environment.find("TMPDIR");
    const bool chosen = scratch != request_.environment.end() && !scratch->second.empty();
    absl::StatusOr<Source> image =
        ReadImage(docker_, text, chosen ? scratch->second : "/var/tmp", console_);
    if (!absl::IsNotFound(image.status())) return image;
    if (os::Exists(text)) return ReadFolder(text);
    return absl::InvalidArgumentError(
        text + " is no plugin folder, installed plugin or local image: docker pull it first");
  }

  bool HasOtherSource(const Source& installed) const {
    return !request_.name.empty() && FullName(request_.source) != installed.name;
  }

  absl::StatusOr<Plugin> Wrap(const Source& source, const Source* replaced = nullptr) const {
    static const std::map<Source::Kind, std::string> kKinds = {
        {Source::Kind::kImage, "image"},
        {Source::Kind::kInstalled, "installed plugin"},
        {Source::Kind::kFolder, "folder"}};
    ASSIGN_OR_RETURN(Recipe recipe, MakeRecipe(source, request_.options, replaced));
    recipe.name = FullName(request_.name.empty() ? source.name : request_.name);
    const bool profiled = !recipe.profile.empty() && recipe.profile != "none";
    console_.Say(absl::StrCat(
        source.inventory.ShimFile(kRecipeFile) ? "Renewing the shim of the " : "Wrapping the ",
        kKinds.at(source.kind), " ", source.name, ", with ",
        profiled ? "the profile " + recipe.profile : "no profile", "."));
    for (const std::string& note : NotesOn(recipe)) console_.Say("Note: " + note);
    return Wrapped(source, recipe, (replaced != nullptr ? *replaced : source).settings);
  }

  // None if there is nothing to undo.
  absl::StatusOr<std::optional<Plugin>> Replacement(const Source& installed,
                                                    const Host& host) const {
    if (request_.action == Action::kUndo) {
      ASSIGN_OR_RETURN(const std::optional<Recipe> recipe, RecipeOf(installed));
      if (!recipe) return std::optional<Plugin>();
      return Unwrapped(installed, *recipe, host.name);
    }
    if (!HasOtherSource(installed)) return Wrap(installed);
    ASSIGN_OR_RETURN(const Source other, ReadSource());
    return Wrap(other, &installed);
  }

  void Tell(const std::string& what, const std::vector<std::string>& names) const {
    if (!names.empty()) console_.Say(what + absl::StrJoin(names, ", "));
  }

  void TellSettings(const Plugin& plugin) const {
    Tell("Settings kept: ", plugin.settings.kept);
    Tell("Settings that no longer apply: ", plugin.settings.dropped);
  }

  absl::Status TellOutcome(const std::string& name, const absl::StatusOr<bool>& enabled,
                           const Host& host) const {
    const bool undone = request_.action == Action::kUndo;
    if (!enabled.ok()) {
      return absl::UnknownError(absl::StrCat(
          base::Why(enabled.status()), "; dockerd's log has the plugin's output",
          undone ? "" : ", and csi-shim wrap " + name + " --undo takes the shim out again"));
    }
    console_.Say(absl::StrCat(name, undone ? " is unwrapped" : " is wrapped",
                              *enabled ? " and enabled." : ", and still disabled."));
    if (host.manager && *enabled && !undone) {
      ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name));
      if (!AwaitClusterSnapshot(host, http::Text(plugin, {"Id"}))) {
        console_.Say(
            "Its shim does not see the swarm (csi-shim status says why), so it cannot make up "
            "for detaches that Swarm drops at the restart.");
      }
    }
    if (host.in_swarm) {
      console_.Say(
          "Restart dockerd now (systemctl restart docker): until then, Swarm goes on "
          "calling the old plugin's socket.");
    }
    if (host.autolock)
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

absl::Status Run(const Request& request, const Console& console) {
  RETURN_IF_ERROR(CheckRequest(request));
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", request.environment));
  const WrapCommand command(request, console, std::move(endpoint));
  if (request.action != Action::kCreate) return command.Exchange();
  return request.output.empty() ? command.Create() : command.Write();
}

}  // namespace shim::wrap
