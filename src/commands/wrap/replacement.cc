#include "commands/wrap/replacement.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "commands/wrap/image.h"
#include "commands/wrap/plugin_socket.h"
#include "lib/base/status.h"
#include "lib/docker/own_image.h"
#include "lib/os/file.h"

namespace shim::wrap {

using http::Text;

absl::StatusOr<Source> ReadSource(const docker::Client& docker, const Request& request,
                                  const Console& console) {
  const std::string& text = request.source;
  if (text.starts_with('/') || text.starts_with('.') || os::Exists(text + "/config.json")) {
    return ReadFolder(text);
  }
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker, text));
  if (!plugin.is_null()) {
    ASSIGN_OR_RETURN(const Host host, FindHost(docker));
    return ReadInstalled(host, plugin, Files::kAsInstalled);
  }
  const auto scratch = request.environment.find("TMPDIR");
  const bool chosen = scratch != request.environment.end() && !scratch->second.empty();
  absl::StatusOr<Source> image =
      ReadImage(docker, text, chosen ? scratch->second : "/var/tmp", console);
  if (!absl::IsNotFound(image.status())) return image;
  if (os::Exists(text)) return ReadFolder(text);
  return absl::InvalidArgumentError(
      text + " is no plugin folder, installed plugin or local image: docker pull it first");
}

absl::StatusOr<Plugin> Wrap(const Source& source, const Request& request, const Source* replaced,
                            const std::string& host_root, const Console& console) {
  static const std::map<Source::Kind, std::string> kKinds = {
      {Source::Kind::kImage, "image"},
      {Source::Kind::kInstalled, "installed plugin"},
      {Source::Kind::kFolder, "folder"}};
  ASSIGN_OR_RETURN(Recipe recipe,
                   MakeRecipe(source, request.options, replaced == &source ? nullptr : replaced));
  recipe.name = FullName(request.name.empty() ? source.name : request.name);
  RETURN_IF_ERROR(FollowProfile(
      source.contents, (replaced != nullptr ? *replaced : source).settings, host_root, recipe));
  const bool profiled = !recipe.profile.empty() && recipe.profile != "none";
  console.Say(absl::StrCat(
      source.contents.ShimFile(kRecipeFile) ? "Renewing the shim of the " : "Wrapping the ",
      kKinds.at(source.kind), " ", source.name, ", with ",
      profiled ? "the profile " + recipe.profile : "no profile", "."));
  if (source.kind != Source::Kind::kImage && !recipe.added.empty())
    console.Say("Adding " + absl::StrJoin(recipe.added, ", ") + ".");
  if (const std::string other = MendSocket(recipe.original, source.contents); !other.empty()) {
    console.Say(absl::StrCat("Its interface has the socket ",
                             http::Text(recipe.original, {"interface", "socket"}),
                             ", so it is told to listen there, and not on ", other, "."));
  }
  for (const std::string& note :
       config::FactsOf(recipe.profile).value_or(config::PluginFacts()).notes)
    console.Say("Note: " + note);
  return Wrapped(source, recipe, replaced);
}

absl::StatusOr<Replacement> Replacement::Plan(const docker::Client& docker, const Host& host,
                                              const Request& request, const Console& console) {
  Replacement plan;
  ASSIGN_OR_RETURN(plan.old, FindPlugin(docker, request.target()));
  if (plan.old.is_null())
    return absl::NotFoundError("no plugin " + FullName(request.target()) + " is installed");
  ASSIGN_OR_RETURN(plan.installed, ReadInstalled(host, plan.old, Files::kAsTheyAre));
  const Source& installed = plan.installed;
  if (request.action == Request::Action::kUndo) {
    ASSIGN_OR_RETURN(std::optional<Recipe> recipe, RecipeOf(installed));
    if (!recipe) return plan;
    // Nobody else has packaged an image's plugin, so its faults would be wrap's.
    if (IsForImage(recipe->original))
      RETURN_IF_ERROR(FollowProfile(installed.contents, installed.settings, host.root, *recipe));
    plan.next = Unwrapped(installed, *recipe, host.name);
  } else if (request.has_other_source()) {
    ASSIGN_OR_RETURN(const Source other, ReadSource(docker, request, console));
    ASSIGN_OR_RETURN(plan.next, Wrap(other, request, &installed, host.root, console));
  } else {
    ASSIGN_OR_RETURN(plan.next, Wrap(installed, request, &installed, host.root, console));
  }
  plan.next->keeps_files = !request.has_other_source();
  if (request.action != Request::Action::kUndo && IsInstalled(*plan.next, installed))
    plan.next.reset();
  return plan;
}

std::string Replacement::Changes() const {
  if (!next) return "";
  std::vector<std::string> changes;
  if (ChecksumOfFile(docker::kOwnProgram).value_or(0) != installed.contents.shim_checksum())
    changes.emplace_back("the version of the shim");
  if (!next->keeps_files && next->contents.checksum() != installed.contents.checksum())
    changes.emplace_back("the version of the plugin");
  const auto add_differing = [&](const char* list, const char* key, const char* value) {
    for (const Json& item : http::Items(next->config, {list})) {
      const auto is_it = [&](const Json& old_item) {
        return Text(old_item, {key}) == Text(item, {key}) &&
               Text(old_item, {value}) == Text(item, {value});
      };
      if (std::ranges::none_of(http::Items(installed.config, {list}), is_it))
        changes.push_back(Text(item, {key}));
    }
  };
  add_differing("env", "name", "value");
  add_differing("mounts", "destination", "source");
  for (const auto& [name, text] : next->shim_files) {
    if (name != kRecipeFile && installed.contents.ShimFile(name) != text)
      changes.emplace_back("the settings file");
  }
  return changes.empty() ? "its config.json" : absl::StrJoin(changes, ", ");
}

}  // namespace shim::wrap
