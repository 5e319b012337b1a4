#include "rollout/availability.h"

#include <set>

#include "engines/swarm/api/specs.h"

namespace shim::rollout {
namespace {

using http::Json;
using http::Text;
using swarm_api::kRolloutLabel;

struct Note {
  std::string operators;
  std::set<std::string> swapping;
};

Note Read(const Json& spec) {
  const Json note = http::ParseJson(Text(spec, {"Labels", kRolloutLabel})).value_or(Json());
  const std::string now = Text(spec, {"Availability"});
  const std::vector<std::string> swapping = http::Texts(note, {"swapping"});
  return {Text(note, {"set"}) == now ? Text(note, {"former"}) : now,
          {swapping.begin(), swapping.end()}};
}

void Write(Json& spec, const Note& note, const std::string& availability) {
  spec["Availability"] = availability;
  if (availability != note.operators || !note.swapping.empty()) {
    spec["Labels"][kRolloutLabel] = http::Dump(
        {{"former", note.operators}, {"set", availability}, {"swapping", note.swapping}});
  } else if (!http::At(spec, {"Labels", kRolloutLabel}).is_null()) {
    spec["Labels"].erase(kRolloutLabel);
  }
}

}  // namespace

std::string OperatorsAvailability(const Json& spec) { return Read(spec).operators; }

void SetAvailability(Json& spec, const std::string& availability) {
  Write(spec, Read(spec), availability);
}

void SetSwapping(Json& spec, const std::string& plugin, bool swapping) {
  Note note = Read(spec);
  if (swapping) {
    note.swapping.insert(plugin);
  } else {
    note.swapping.erase(plugin);
  }
  Write(spec, note, Text(spec, {"Availability"}));
}

void GiveBack(Json& spec) {
  const Note note = Read(spec);
  const bool held = note.operators == "active" && !note.swapping.empty();
  Write(spec, note, held ? "pause" : note.operators);
}

}  // namespace shim::rollout
