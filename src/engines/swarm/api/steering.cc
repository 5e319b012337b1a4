#include "engines/swarm/api/steering.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"

namespace shim::swarm_api {
namespace {

using http::At;
using http::Json;

constexpr char kRole[] = "previous-spec";

// Null without the label, or if it has another format.
Json NoteIn(const Json& spec) {
  const std::string text = http::Text(spec, {"Labels", kSteeringLabel});
  if (text.empty()) return {};
  Json note = http::ParseJson(text).value_or(Json());
  return http::Text(note, {"format"}) == kFormat ? note : Json();
}

Json Stripped(Json spec) {
  const Json note = NoteIn(spec);
  if (note.is_null()) return spec;
  spec["Labels"].erase(kSteeringLabel);
  std::vector<std::string> constraints =
      http::Texts(spec, {"TaskTemplate", "Placement", "Constraints"});
  for (const std::string& added : http::Texts(note, {"added"})) std::erase(constraints, added);
  Json& placement = spec["TaskTemplate"]["Placement"];
  placement["Constraints"] = constraints;
  if (constraints.empty()) placement.erase("Constraints");
  return spec;
}

// Docker gives a service that was created without a placement an empty one from then on.
bool IsSame(Json one, Json other) {
  for (Json* spec : {&one, &other}) {
    if (At(*spec, {"TaskTemplate", "Placement"}).is_null())
      (*spec)["TaskTemplate"]["Placement"] = Json::object();
  }
  return one == other;
}

// A note may also hold the spec itself.
absl::StatusOr<Json> SpecNamedBy(const Json& note, const LoadSpec& load) {
  const std::string name = http::Text(note, {"previous_config"});
  return name.empty() ? At(note, {"previous"}) : load(name);
}

// What a rollback would have gone back to, had the shim never moved a task.
absl::StatusOr<Json> UsersPreviousSpec(const Json& service, const LoadSpec& load) {
  const Json& previous = At(service, {"PreviousSpec"});
  const Json note = NoteIn(previous);
  if (!note.is_null() && IsSame(Stripped(previous), At(service, {"Spec"})))
    return SpecNamedBy(note, load);
  return Stripped(previous);
}

}  // namespace

std::string SteeredBy(const Json& service) {
  return http::Text(NoteIn(At(service, {"Spec"})), {"driver"});
}

std::set<std::string> PreviousSpecsOf(const Json& service) {
  std::set<std::string> names;
  for (const char* spec : {"Spec", "PreviousSpec"})
    names.insert(http::Text(NoteIn(At(service, {spec})), {"previous_config"}));
  names.erase("");
  return names;
}

Read<swarm::PreviousSpec> ReadPreviousSpec(const Json& config, const std::string& driver) {
  const Json& labels = At(config, {"Spec", "Labels"});
  if (labels != Labels(driver, kRole)) return std::nullopt;
  return swarm::PreviousSpec{http::Text(config, {"ID"}), http::Text(config, {"Spec", "Name"})};
}

Json SpecIn(const Json& config) {
  std::string data;
  if (!absl::Base64Unescape(http::Text(config, {"Spec", "Data"}), &data)) return {};
  return http::ParseJson(data).value_or(Json());
}

absl::StatusOr<Steering> Steered(const Json& service, const std::string& driver,
                                 const std::set<std::string>& avoided, const LoadSpec& load) {
  Json spec = At(service, {"Spec"});
  std::vector<std::string> constraints =
      http::Texts(spec, {"TaskTemplate", "Placement", "Constraints"});
  std::vector<std::string> added;
  for (const std::string& node_id : avoided) {
    const std::string constraint = "node.id!=" + node_id;
    if (std::ranges::count(constraints, constraint) == 0) added.push_back(constraint);
  }
  constraints.insert(constraints.end(), added.begin(), added.end());
  spec["TaskTemplate"]["Placement"]["Constraints"] = constraints;
  Json note = {{"format", kFormat}, {"driver", driver}, {"added", added}};
  Json config;
  ASSIGN_OR_RETURN(const Json previous, UsersPreviousSpec(service, load));
  if (!previous.is_null()) {
    const std::string data = http::Dump(previous);
    note["previous_config"] =
        absl::StrCat("csi-shim-previous-", http::Text(service, {"ID"}), "-", Mark(driver + data));
    config = {{"Name", note["previous_config"]},
              {"Labels", Labels(driver, kRole)},
              {"Data", absl::Base64Escape(data)}};
  }
  spec["Labels"][kSteeringLabel] = http::Dump(note);
  return Steering{std::move(spec), std::move(config)};
}

absl::StatusOr<Json> UnsteeredSpec(const Json& service, const LoadSpec& load) {
  const Json& spec = At(service, {"Spec"});
  const bool rolled_back = http::Text(service, {"UpdateStatus", "State"}).starts_with("rollback");
  if (!rolled_back || !IsSame(Stripped(spec), At(service, {"PreviousSpec"}))) return Stripped(spec);
  ASSIGN_OR_RETURN(Json meant, SpecNamedBy(NoteIn(spec), load));
  return meant.is_object() ? meant : Stripped(spec);
}

}  // namespace shim::swarm_api
