#include "commands/wrap/recipe.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "commands/wrap/image.h"
#include "commands/wrap/requirements.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/config/settings.h"

namespace shim::wrap {
namespace {

using config::PluginFacts;

// The lists that any kind of source can be given.
const std::map<std::string, std::vector<std::string> PluginFacts::*> kAdditions = {
    {"settings", &PluginFacts::settings},
    {"mounts", &PluginFacts::mounts},
    {"capabilities", &PluginFacts::capabilities},
    {"devices", &PluginFacts::devices}};

// What is in `first` wins over what is in `second`.
PluginFacts Merged(PluginFacts first, const PluginFacts& second) {
  const auto append = [](std::vector<std::string>& to, const std::vector<std::string>& from) {
    for (const std::string& item : from) {
      if (std::find(to.begin(), to.end(), item) == to.end()) to.push_back(item);
    }
  };
  // Of two defaults for a setting the later counts; of two mounts or flags, the earlier.
  std::vector<std::string> settings = second.settings;
  for (const std::string& setting : first.settings) std::erase(settings, setting);
  append(settings, first.settings);
  first.settings = settings;
  for (const auto list : {&PluginFacts::mounts, &PluginFacts::capabilities, &PluginFacts::devices,
                          &PluginFacts::args}) {
    append(first.*list, second.*list);
  }
  if (first.command.empty()) first.command = second.command;
  if (first.socket_flag.empty()) first.socket_flag = second.socket_flag;
  return first;
}

absl::Status AddOptions(const Options& options, Recipe& recipe) {
  ASSIGN_OR_RETURN(const config::Settings settings, GivenSettings(options));
  // It may also come from a file that the plugin only mounts, which stays on its host.
  const auto presets_it = [](const std::string& setting) {
    return setting.starts_with(config::VariableOf("fence-url") + "=");
  };
  if (!settings.fence_url.PossibleSecrets().empty() &&
      (!options.config_file.empty() || std::ranges::any_of(options.settings, presets_it))) {
    return absl::InvalidArgumentError(
        "fence-url may hold a token or a password, which would become part of the plugin. Give it "
        "to `docker plugin set`, or put it into a settings file that the plugin mounts from its "
        "host");
  }
  if (!settings.profile.empty()) recipe.profile = settings.profile;
  recipe.docker_socket = options.docker_socket.value_or(recipe.docker_socket);
  if (!options.config_file.empty()) {
    ASSIGN_OR_RETURN(const std::string bytes, config::ReadConfigFile(options.config_file));
    recipe.config_text = bytes;
    ASSIGN_OR_RETURN(const config::Entry document,
                     config::ParseDocument(bytes, options.config_file));
    PluginFacts facts;
    RETURN_IF_ERROR(config::ReadPluginFacts(document, facts));
    recipe.additions = Merged(facts, recipe.additions);
  }
  for (const std::string& mount : options.mounts) {
    RETURN_IF_ERROR(base::Within("--mount", config::CheckMount(mount)));
  }
  recipe.additions =
      Merged({.settings = options.settings, .mounts = options.mounts}, recipe.additions);
  return absl::OkStatus();
}

std::string ChooseProfile(const Source& source, std::vector<std::string> command) {
  command.resize(2);  // The program, and its script or subcommand.
  command.insert(command.begin(), source.references.begin(), source.references.end());
  for (const std::string& name : command) {
    if (std::string profile = config::ProfileFor(name); !profile.empty()) return profile;
  }
  if (source.kind == Source::Kind::kImage) return "";
  // A published plugin often starts from a script, which runs the plugin's program.
  std::set<std::string> profiles;
  for (const std::string& path : source.contents.Programs())
    profiles.insert(config::ProfileFor(path));
  profiles.erase("");
  return profiles.size() == 1 ? *profiles.begin() : "";
}

absl::Status FromImage(const Source& source, const Options& options, Recipe& recipe) {
  if (recipe.profile.empty()) {
    recipe.profile = ChooseProfile(source, CommandOf(source.config, options.words));
  }
  if (recipe.profile.empty() && !source.contents.speaks_csi()) {
    return absl::InvalidArgumentError(
        "it is no CSI plugin: none of its files mentions csi.v1 (--profile none wraps it anyway)");
  }
  ASSIGN_OR_RETURN(const PluginFacts facts, config::FactsOf(recipe.profile));
  ASSIGN_OR_RETURN(recipe.original,
                   ConfigForImage(source.config, Merged(recipe.additions, facts), options.words));
  recipe.original["description"] = source.name;
  return absl::OkStatus();
}

absl::Status CheckPlugin(const Json& config, const Contents& contents) {
  const std::vector<std::string> types = http::Texts(config, {"interface", "types"});
  if (std::none_of(types.begin(), types.end(),
                   [](const std::string& type) { return type.starts_with("docker.csi"); })) {
    return absl::InvalidArgumentError(
        "it is no CSI plugin: its interface has neither docker.csicontroller nor docker.csinode");
  }
  if (http::Text(config, {"interface", "socket"}).empty()) {
    return absl::InvalidArgumentError("its interface has no socket");
  }
  const std::vector<std::string> command = http::Texts(config, {"entrypoint"});
  if (command.empty()) return absl::InvalidArgumentError("it has no entrypoint");
  std::string search_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  for (const Json& variable : http::Items(config, {"env"})) {
    if (http::Text(variable, {"name"}) == "PATH" && variable.contains("value")) {
      search_path = http::Text(variable, {"value"});
    }
  }
  for (const Json& mount : http::Items(config, {"mounts"})) {
    const std::string place = http::Text(mount, {"destination"}) + "/";
    if ((command[0] + "/").starts_with(place)) return absl::OkStatus();  // The host supplies it.
  }
  return contents.CheckProgram(command[0], search_path, http::Text(config, {"workdir"}));
}

absl::Status FromSource(const Source& source, const Options& options, Recipe& recipe) {
  if (source.kind == Source::Kind::kImage) {
    RETURN_IF_ERROR(FromImage(source, options, recipe));
  } else if (!options.words.empty()) {
    return absl::InvalidArgumentError("words after -- are for an image, and this is a plugin");
  } else if (recipe.profile.empty()) {
    recipe.profile = ChooseProfile(source, http::Texts(recipe.original, {"entrypoint"}));
  }
  return CheckPlugin(recipe.original, source.contents);
}

absl::StatusOr<Recipe> Completed(Recipe recipe, const Source& source, const Options& options) {
  RETURN_IF_ERROR(AddOptions(options, recipe));
  RETURN_IF_ERROR(base::Within("cannot wrap " + source.name, FromSource(source, options, recipe)));
  return recipe;
}

// A folder of the host that the operator has chosen wins over the one that a new version comes
// with.
void KeepChosenMounts(const Source& replaced, Recipe& recipe) {
  if (!recipe.original.contains("mounts")) return;
  Json chosen = {{"mounts", Json::array()}};
  for (const std::string& mount : recipe.additions.mounts) AddMount(chosen, mount);
  for (const Json& mount : http::Items(replaced.config, {"mounts"})) {
    const std::string destination = http::Text(mount, {"destination"});
    const Json* asked = FindBy(chosen["mounts"], "destination", destination);
    Json* anew = FindBy(recipe.original["mounts"], "destination", destination);
    if (asked == nullptr || anew == nullptr) continue;
    const std::string folder = http::Text(*asked, {"source"});
    if (http::Text(mount, {"source"}) == folder && http::Text(*anew, {"source"}) != folder)
      *anew = mount;
  }
}

// The profile's facts, and those of the --config file that are not among the recipe's additions.
absl::StatusOr<PluginFacts> FactsFor(const Recipe& recipe, const OperatorSettings& settings) {
  std::string profile = recipe.profile;
  for (const OperatorSetting& setting : settings) {
    if (setting.name == config::VariableOf("profile") && !setting.value.empty())
      profile = setting.value;
  }
  ASSIGN_OR_RETURN(PluginFacts facts, config::FactsOf(profile));
  ASSIGN_OR_RETURN(const config::Entry document,
                   config::ParseDocument(recipe.config_text, "the --config file"));
  PluginFacts own;
  RETURN_IF_ERROR(config::ReadPluginFacts(document, own));
  for (const auto list :
       {&PluginFacts::environment, &PluginFacts::optional_mounts, &PluginFacts::omit})
    (facts.*list).insert((facts.*list).begin(), (own.*list).begin(), (own.*list).end());
  facts.dangers.merge(own.dangers);
  if (own.optional_args.empty()) return facts;
  return absl::InvalidArgumentError("optional-args is only for built-in profiles: use args");
}

}  // namespace

absl::StatusOr<config::Settings> GivenSettings(const Options& options) {
  config::Sources sources{.flags = {{"profile", options.profile}, {"config", options.config_file}}};
  for (const std::string& setting : options.settings) {
    const size_t equals = setting.find('=');
    if (setting.empty() || equals == 0) {
      return absl::InvalidArgumentError("--setting: expected NAME or NAME=DEFAULT");
    }
    if (equals == std::string::npos) continue;
    sources.environment[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return config::Load(sources);
}

absl::Status FollowProfile(const Contents& contents, const OperatorSettings& settings,
                           const std::string& host_root, Recipe& recipe) {
  using Kind = Requirement::Kind;
  ASSIGN_OR_RETURN(const PluginFacts facts, FactsFor(recipe, settings));
  Json& config = recipe.original;
  Json chosen;
  AddFacts(chosen, recipe.additions);
  for (const Requirement& one : RequirementsOf(config, facts)) {
    const bool is_mount = one.kind == Kind::kMount;
    if (is_mount ? FindBy(chosen["mounts"], "destination", one.Name()) != nullptr
                 : one.IsMetBy(chosen))
      continue;
    const bool possible = !one.optional || (is_mount ? os::Exists(host_root + one.HostPath())
                                                     : contents.MentionsFlag(one.item));
    if (possible && std::ranges::count(facts.omit, one.Name()) == 0) {
      if (one.IsMetBy(config)) continue;
      one.AddTo(config);
      recipe.added.push_back(one.InWords());
      continue;
    }
    recipe.left_out.insert(one.Name());
    // An earlier wrap may have added it, and Docker starts no plugin whose mount has no source.
    if (possible || (is_mount && IsForImage(config))) one.RemoveFrom(config);
  }
  return absl::OkStatus();
}

std::string RecipeText(const Recipe& recipe) {
  Json json = {{"original", recipe.original},  {"profile", recipe.profile},
               {"config", recipe.config_text}, {"docker_socket", recipe.docker_socket},
               {"left_out", recipe.left_out},  {"name", recipe.name}};
  for (const auto& [name, list] : kAdditions) json[name] = recipe.additions.*list;
  return http::Dump(json, 2) + "\n";
}

absl::StatusOr<std::optional<Recipe>> RecipeOf(const Source& source) {
  const std::optional<std::string> text = source.contents.ShimFile(kRecipeFile);
  if (!text || source.kind == Source::Kind::kImage) return std::optional<Recipe>();
  const Json json = http::ParseJson(*text).value_or(Json());
  const absl::StatusOr<Json> original = NormalPluginConfig(http::At(json, {"original"}));
  if (!original.ok()) {
    return absl::DataLossError(
        absl::StrCat(source.name, ": /", kShimFolder, "/", kRecipeFile, " is damaged"));
  }
  Recipe recipe{.original = *original,
                .profile = http::Text(json, {"profile"}),
                .config_text = http::Text(json, {"config"}),
                .docker_socket = http::Flag(json, {"docker_socket"})};
  for (const auto& [name, list] : kAdditions) recipe.additions.*list = http::Texts(json, {name});
  return std::optional(recipe);
}

absl::StatusOr<Recipe> MakeRecipe(const Source& source, const Options& options,
                                  const Source* replaced) {
  ASSIGN_OR_RETURN(const std::optional<Recipe> carried, RecipeOf(source));
  Recipe recipe = carried.value_or(Recipe{.original = source.config});
  if (replaced != nullptr && !carried) {
    ASSIGN_OR_RETURN(const std::optional<Recipe> old, RecipeOf(*replaced));
    if (old)
      recipe = {source.config, old->profile, old->config_text, old->additions, old->docker_socket};
  }
  ASSIGN_OR_RETURN(recipe, Completed(recipe, source, options));
  if (replaced == nullptr) return recipe;

  KeepChosenMounts(*replaced, recipe);
  // Without the old plugin's variables and folders, the new one would find its volumes empty.
  Json planned = recipe.original;
  AddFacts(planned, recipe.additions);
  for (const Json& variable : http::Items(replaced->config, {"env"})) {
    const std::string name = http::Text(variable, {"name"});
    const std::string value = http::Text(variable, {"value"});
    const Json* anew = FindBy(planned["env"], "name", name);
    if (!value.empty() && !name.starts_with("CSI_SHIM_") &&
        (anew == nullptr || http::At(*anew, {"value"}).is_null()))
      AddSetting(recipe.original, absl::StrCat(name, "=", value));
  }
  for (const Json& mount : http::Items(replaced->config, {"mounts"})) {
    const std::string name = http::Text(mount, {"name"});
    if (http::Text(mount, {"type"}) != "bind" || name == kDockerSocketMount ||
        FindBy(planned["mounts"], "destination", http::Text(mount, {"destination"})) != nullptr) {
      continue;
    }
    Json& kept = recipe.original["mounts"].emplace_back(mount);
    if (FindBy(planned["mounts"], "name", name) != nullptr) kept["name"] = kept["destination"];
  }
  return recipe;
}

absl::StatusOr<Recipe> MakeRecipe(const Source& source, const Options& options,
                                  const std::string& profile) {
  ASSIGN_OR_RETURN(const std::optional<Recipe> carried, RecipeOf(source));
  return Completed(carried.value_or(Recipe{.original = source.config, .profile = profile}), source,
                   options);
}

std::string ProfileOf(const Json& plugin) {
  for (const Json& variable : http::Items(plugin, {"Config", "Env"})) {
    if (http::Text(variable, {"Name"}) == config::VariableOf("profile"))
      return http::Text(variable, {"Value"});
  }
  return "";
}

absl::Status CheckOptions(const Options& options) {
  Recipe unused;
  return AddOptions(options, unused);
}

}  // namespace shim::wrap
