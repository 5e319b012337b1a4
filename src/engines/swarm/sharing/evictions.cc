#include "engines/swarm/sharing/evictions.h"

#include <absl/strings/str_cat.h>

#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kReportLag = absl::Milliseconds(400);

// Only where a writer can join a reader's node, which takes no call.
void NoteWriters(ReconcilePass& pass) {
  std::set<std::string> current;
  for (const Volume* volume : pass.view.volumes()) {
    if (volume->single_node || volume->sharing != Sharing::kOneWriter) continue;
    for (const Publication& mark : volume->publications) {
      const std::string key = volume->id + "/" + mark.node_id;
      const auto writes_there = [&](const Use& use) {
        return use.writes && !use.task->holder && use.task->node_id == mark.node_id;
      };
      if (std::ranges::any_of(pass.view.UsesOf(volume->id), writes_there)) {
        kWriters.Set(pass.ledger, key);
      } else if (pass.view.IsUp(mark.node_id) && pass.view.FindNode(mark.node_id)->ready) {
        continue;
      }
      current.insert(key);
    }
  }
  for (const std::string& key : kWriters.Keys(pass.ledger)) {
    if (!current.contains(key) && pass.Lasted("no writer " + key, kSettled))
      kWriters.Erase(pass.ledger, key);
  }
}

}  // namespace

void ReconcileEvictions(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  NoteWriters(pass);
  const auto name = [&](const Task* task) {
    if (task == nullptr) return std::string("a removed service's writer on a node that is down");
    return view.NameOf(*task) + " on " + pass.NodeName(task->node_id);
  };
  std::erase_if(pass.state.evictions, [&](const auto& entry) {
    return view.asked - entry.second.first > absl::Hours(24);
  });
  for (const Volume* volume : view.volumes()) {
    if (view.UsesOf(volume->id).size() < 2 && volume->publications.size() < 2) continue;
    for (const Occupancy::Clash& clash : Occupancy(view, pass.ledger, *volume).Clashes()) {
      // A health check that passes changes the order, and one of the two has to go on.
      if (clash.earlier != nullptr && pass.state.evictions.contains(clash.earlier->id)) continue;
      // The end of the earlier one may not have been reported yet.
      if (!pass.Lasted("clash " + clash.later->id, kReportLag)) continue;
      const std::string what = absl::StrCat("Swarm started ", name(clash.later), " beside ",
                                            name(clash.earlier), ", although ", clash.limit);
      if (pass.policy.repairs.guard != core::Mode::kOn || !view.IsUp(clash.later->node_id)) {
        pass.Keep(volume->csi_id,
                  {"one-writer", what, "stop one of their services now, and check the data"});
        continue;
      }
      pass.Keep(volume->csi_id, {"one-writer", what + "; the shim stops the later one"});
      pass.Expect();
      if (view.leads()) {
        std::set<std::string>& to_stop = pass.requests[clash.later->node_id].tasks_to_stop;
        to_stop.insert(clash.later->id);
        for (const Task* user : view.UsersBehind(*clash.later)) to_stop.insert(user->id);
      }
      pass.state.evictions[clash.later->id] = {
          view.asked,
          {"one-writer", "the shim has stopped a second user of " + volume->name + ": " + what,
           "check the data, and give " + view.ServiceOf(*clash.later) + " a volume of its own"}};
    }
  }
}

async::Task<> Evict(const core::Tracer& tracer, Api& api, std::set<std::string> task_ids) {
  const auto containers = co_await api.Containers("");
  if (!containers.ok()) co_return;  // The leader goes on asking.
  for (const Container& container : *containers) {
    if (!container.started ||
        !(task_ids.contains(container.task_id) || task_ids.contains(container.id)))
      continue;
    const absl::Status killed = co_await api.Kill(container.id);
    tracer.Repaired("",
                    {"one-writer", "killing the container " + container.name +
                                       ", which may not have its volume beside another user"},
                    killed);
  }
}

}  // namespace shim::swarm
