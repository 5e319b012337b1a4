#include "engines/swarm/api/steering.h"

#include "engines/swarm/api/specs.h"

namespace shim::swarm_api {
namespace {

using http::At;
using http::Json;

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

// What a rollback would have gone back to, had the shim never moved a task.
Json UsersPreviousSpec(const Json& service) {
  const Json& previous = At(service, {"PreviousSpec"});
  const Json note = NoteIn(previous);
  if (!note.is_null() && IsSame(Stripped(previous), At(service, {"Spec"})))
    return At(note, {"previous"});
  return Stripped(previous);
}

}  // namespace

std::string SteeredBy(const Json& service) {
  return http::Text(NoteIn(At(service, {"Spec"})), {"driver"});
}

Json SteeredSpec(const Json& service, const std::string& driver,
                 const std::set<std::string>& avoided) {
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
  spec["Labels"][kSteeringLabel] = http::Dump({{"format", kFormat},
                                               {"driver", driver},
                                               {"added", added},
                                               {"previous", UsersPreviousSpec(service)}});
  return spec;
}

Json UnsteeredSpec(const Json& service) {
  const Json& spec = At(service, {"Spec"});
  Json meant = At(NoteIn(spec), {"previous"});
  const bool rolled_back = http::Text(service, {"UpdateStatus", "State"}).starts_with("rollback");
  if (rolled_back && meant.is_object() && IsSame(Stripped(spec), At(service, {"PreviousSpec"})))
    return meant;
  return Stripped(spec);
}

}  // namespace shim::swarm_api
