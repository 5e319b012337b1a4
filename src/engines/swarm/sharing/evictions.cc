#include "engines/swarm/sharing/evictions.h"

#include <absl/strings/str_cat.h>

#include "engines/swarm/sharing/occupancy.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kReportLag = absl::Milliseconds(400);

}  // namespace

void ReconcileEvictions(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  const auto name = [&](const Task* task) {
    return view.NameOf(*task) + " on " + pass.NodeName(task->node_id);
  };
  std::erase_if(pass.state.evictions, [&](const auto& entry) {
    return view.asked - entry.second.first > absl::Hours(24);
  });
  for (const Volume* volume : view.volumes()) {
    if (view.UsesOf(volume->id).size() < 2) continue;
    for (const Occupancy::Clash& clash : Occupancy(view, pass.ledger, *volume).Clashes()) {
      // A health check that passes changes the order, and one of the two has to go on.
      if (pass.state.evictions.contains(clash.earlier->id)) continue;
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
      if (view.leads()) pass.requests[clash.later->node_id].tasks_to_stop.insert(clash.later->id);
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
    if (!container.started || !task_ids.contains(container.task_id)) continue;
    const absl::Status killed = co_await api.Kill(container.id);
    tracer.Repaired("",
                    {"one-writer", "killing the container " + container.name +
                                       ", which Swarm started beside another user of its volume"},
                    killed);
  }
}

}  // namespace shim::swarm
