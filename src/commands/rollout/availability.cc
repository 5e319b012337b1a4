#include "commands/rollout/availability.h"

#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"

namespace shim::rollout {
namespace {

using http::Json;
using http::Text;
using swarm_api::kPausedLabel;
using swarm_api::kRolloutLabel;
using swarm_api::NodeAvailability;

constexpr int kFormat = 1;

struct Note {
  std::string operators;
  std::map<std::string, Moved> swapping;  // By plugin.
};

Note Read(const Json& spec) {
  const Json note = http::ParseJson(Text(spec, {"Labels", kRolloutLabel})).value_or(Json());
  const std::string now = NodeAvailability(spec);
  Note read = {Text(note, {"set"}) == now ? Text(note, {"former"}) : now};
  for (const auto& [plugin, services] : http::Members(note, {"swapping"})) {
    Moved& moved = read.swapping[plugin];
    for (const auto& [id, tasks] : http::Members(services))
      moved[id] = static_cast<int>(http::Number(tasks));
  }
  return read;
}

void Write(Json& spec, const Note& note, const std::string& availability) {
  spec["Availability"] = availability;
  // Otherwise the leader's shim would make the node active, also in the middle of a swap.
  if (!http::At(spec, {"Labels", kPausedLabel}).is_null()) spec["Labels"].erase(kPausedLabel);
  if (availability != note.operators || !note.swapping.empty()) {
    spec["Labels"][kRolloutLabel] = http::Dump({{"format", kFormat},
                                                {"former", note.operators},
                                                {"set", availability},
                                                {"swapping", note.swapping}});
  } else if (!http::At(spec, {"Labels", kRolloutLabel}).is_null()) {
    spec["Labels"].erase(kRolloutLabel);
  }
}

}  // namespace

std::string OperatorsAvailability(const Json& spec) { return Read(spec).operators; }

void SetAvailability(Json& spec, const std::string& availability) {
  Write(spec, Read(spec), availability);
}

void SetSwapping(Json& spec, const std::string& plugin, const std::optional<Moved>& moved) {
  Note note = Read(spec);
  if (moved) {
    note.swapping[plugin] = *moved;
  } else {
    note.swapping.erase(plugin);
  }
  Write(spec, note, NodeAvailability(spec));
}

Moved MovedFor(const Json& spec, const std::string& plugin) { return Read(spec).swapping[plugin]; }

void GiveBack(Json& spec) {
  const Note note = Read(spec);
  const bool held = note.operators == "active" && !note.swapping.empty();
  Write(spec, note, held ? "pause" : note.operators);
}

}  // namespace shim::rollout
