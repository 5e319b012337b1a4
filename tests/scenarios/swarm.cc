// "start swarm": the model of Swarm, with the managers a and b and the worker c.
//
//   > power-cut a   > prune c   > image c   > reject-holders   > unknown-to-leader c
//   > volume NAME [untagged] [multi] [sharing=all|onewriter|none] [zone=ZONE [old]]
//   > zone c is=ZONE   > lose-mounts c      > reconnect c     > survey b   > lose-reports c
//   > service NAME volume=NAME [global] [readonly] [node=c]
//   > service NAME named=NAME [readonly] [node=c [plain]]
//   > remove NAME    > move NAME node=b    > records   > volume-rm NAME
//   > elect b        > kill c              > cut-off c       > node-rm c      > join d
//   > api fails|silent|works                 > slow-starts mount=1s run=2s    > unlist [NAME]
//   > mounts-again c > overwritten c       > drain c             > silence c
//   > hang-reports c > send-reports c
//   > boot c         > pause c             > resume c            > rejoin c
//   > hide-mounts c [restarts=2]
//   > snapshot NAME of=ID   > snapshot-rm NAME   > create NAME [from=NAME] [subDir=PATH] [keep]
//   > delete ID   > resize ID to=BYTES [unit=BYTES]
//   > slow-api a by=1s                       > connect a     > late-stage ID node=c path=PATH
//     [grant=TOKEN]
#include "models/swarm.h"

#include <absl/strings/str_cat.h>

#include "core/model/places.h"
#include "core/model/report.h"
#include "scenarios/fixture.h"

namespace shim::sim {
namespace {

class SwarmFixture final : public Fixture {
 public:
  SwarmFixture(Sim& sim, Storage& storage, const core::Policy& policy, const Command& start)
      : sim_(sim),
        storage_(storage),
        swarm_(sim, storage, {start.Has("docker-23"), !start.Has("no-api"), policy}) {
    storage.mounts_hidden = start.Has("mounts-hidden");
    for (const char* name : {"a", "b", "c"}) swarm_.AddNode(name, /*manager=*/name[0] != 'c');
    sim.Run(absl::Milliseconds(500));
  }

  Machine* FindMachine(const std::string& name) override {
    Swarm::Host* host = name.empty() ? swarm_.leader : swarm_.FindHost("id-" + name);
    return host == nullptr ? nullptr : host->machine.get();
  }

  bool Do(const Command& command) override {
    const std::string name = command.Word(0);
    const std::string node = command.Value("node").empty() ? "" : "id-" + command.Value("node");
    if (command.verb == "volume") {
      const std::string sharing = command.Value("sharing", "all");
      const std::string zone = command.Value("zone");
      using enum swarm::Sharing;
      if (command.Has("old")) swarm_.bare.insert(name);
      swarm_.CreateVolume(
          {.name = name,
           .untagged = command.Has("untagged"),
           .single_node = !command.Has("multi"),
           .sharing = sharing == "all" ? kAll : (sharing == "none" ? kNone : kOneWriter),
           .topology = core::ParseTopology(zone.empty() ? "" : "zone=" + zone),
           .options = OptionsOf(command)});
    } else if (command.verb == "create") {
      sim_.Spawn(
          Call({.method = core::Method::kCreate,
                .name = name,
                .parameters = OptionsOf(command),
                .provision = {.from_volume = command.Value("from"), .keep = command.Has("keep")}}));
    } else if (command.verb == "volume-rm") {
      swarm_.DeleteVolume(std::ranges::find(swarm_.volumes, name, [](const auto& one) {
                            return one.second.name;
                          })->first);
    } else if (command.verb == "as-if-imported") {
      for (auto& [id, volume] : swarm_.volumes) volume.replacement = false;
    } else if (command.verb == "delete") {
      sim_.Spawn(Call({.method = core::Method::kDelete, .volume_id = name}));
    } else if (command.verb == "resize") {
      storage_.size_unit = std::stoi(command.Value("unit", "1"));
      swarm::Disk& disk = swarm_.disks["disk-" + name];
      disk = {
          "disk-" + name, disk.version + 1, name, disk.size, std::stoi(command.Value("to")), true};
    } else if (command.verb == "snapshot") {
      swarm_.snapshots["of-" + name] = {.config_id = "of-" + name,
                                        .created = sim_.WallClock(),
                                        .name = name,
                                        .source_id = command.Value("of"),
                                        .absent = true};
    } else if (command.verb == "snapshot-rm") {
      swarm::VolumeSnapshot& snapshot = swarm_.snapshots.at("of-" + name);
      snapshot.removed = true;
      ++snapshot.version;
    } else if (command.verb == "service") {
      ids_[name] = swarm_.CreateService(ServiceOf(command, node));
    } else if (command.verb == "remove") {
      swarm_.RemoveService(ids_.at(name));
    } else if (command.verb == "move") {
      swarm_.services.at(ids_.at(name)).only_on = node;
      swarm_.ReplaceTasks(ids_.at(name));
    } else if (command.verb == "zone") {
      storage_.zones[name] = {{"zone", command.Value("is")}};
    } else if (command.verb == "survey") {
      sim_.Spawn(Survey(*FindMachine(name)));
    } else if (command.verb == "records") {
      TellRecords();
    } else if (command.verb == "reject-holders") {
      for (auto& [id, service] : swarm_.services)
        service.rejected = service.spec.holder.has_value();
    } else if (command.verb == "late-holder") {
      const swarm::Holder holder = {command.Value("id"), node};
      swarm_.CreateService({{.name = "holder-" + holder.volume_id + "-" + node, .holder = holder},
                            {name, "", false},
                            node});
    } else if (command.verb == "late-stage") {
      sim_.Spawn(Stage(*FindMachine(command.Value("node")), name, command.Value("path"),
                       command.Value("grant", "9.1")));
    } else if (command.verb == "slow-starts") {
      swarm_.slow_starts = {command.Span("mount", {}), command.Span("run", {})};
    } else if (command.verb == "slow-api") {
      swarm_.FindHost("id-" + name)->api_delay = command.Span("by", {});
    } else if (command.verb == "hide-mounts") {
      FindMachine(name)->restarts_to_propagate = std::stoi(command.Value("restarts", "1"));
    } else if (command.verb == "join") {
      swarm_.AddNode(name, /*manager=*/false);
    } else if (command.verb == "rejoin") {
      swarm_.AddNode(name, /*manager=*/false).node.id += "-again";
    } else if (command.verb == "unlist") {
      swarm_.unlisted = name;
    } else if (command.verb == "api") {
      swarm_.api_trouble = name == "works"    ? absl::OkStatus()
                           : name == "silent" ? absl::DeadlineExceededError("no answer")
                                              : absl::UnavailableError("connection refused");
    } else {
      return Befall(command.verb, swarm_.FindHost("id-" + name));
    }
    return true;
  }

 private:
  static core::Context OptionsOf(const Command& command) {
    const std::string folder = command.Value("subDir");
    return folder.empty() ? core::Context() : core::Context{{"subDir", folder}};
  }

  static Swarm::Service ServiceOf(const Command& command, const std::string& node) {
    const bool writes = !command.Has("readonly");
    Swarm::Service service = {{.name = command.Word(0), .global = command.Has("global")},
                              {command.Value("volume"), "", writes},
                              node};
    if (!command.Value("named").empty()) service.named = {command.Value("named"), writes};
    service.plain = command.Has("plain");
    return service;
  }

  async::Task<> Call(core::Request request) {
    const core::Answer answer = co_await FindMachine("")->Call(request, absl::Seconds(15));
    sim_.Tell("Swarm gets " + Describe(answer));
  }

  // Swarm's agent may retry a stage after it has begun to unpublish.
  static async::Task<> Stage(Machine& machine, std::string id, std::string path,
                             std::string grant) {
    const core::Request stage = {.method = core::Method::kStage,
                                 .volume_id = id,
                                 .staging_path = path,
                                 .has_publish_context = true,
                                 .own_keys = {{core::kGrantKey, grant}}};
    co_await machine.Call(stage, absl::Seconds(15));
  }

  async::Task<> Survey(Machine& manager) {
    const async::Future<> answered = manager.shim()->Survey();
    co_await answered;
    const core::Report report = manager.shim()->Describe();
    for (const core::NodeReport& node : report.nodes)
      sim_.Tell("node " + node.name + ": " +
                (node.unanswered.empty() ? "answers" : node.unanswered));
    for (const core::VolumeReport& one : report.volumes) {
      for (const auto& [node, steps] : one.steps_elsewhere) {
        for (const core::Step& step : steps)
          sim_.Tell(one.volume.id + " is " + Name(step.level) + " on " + node);
      }
      for (const core::SickMount& sick : one.sick_mounts)
        sim_.Tell(one.volume.id + " is " + sick.cause + " on " + sick.node);
    }
  }

  bool Befall(const std::string& verb, Swarm::Host* host) {
    if (host == nullptr) return false;
    if (verb == "elect") {
      swarm_.Elect(*host);
    } else if (verb == "connect") {
      swarm_.Connect();
    } else if (verb == "kill") {
      swarm_.PowerOff(*host);
    } else if (verb == "boot") {
      swarm_.CutOff(*host, false);
      swarm_.PowerOn(*host);
    } else if (verb == "pause" || verb == "resume") {
      swarm_.Pause(*host, verb == "pause");
    } else if (verb == "power-cut") {
      swarm_.PowerOff(*host);
      swarm_.PowerOn(*host);
      if (host == swarm_.leader) swarm_.Elect(*host);
    } else if (verb == "prune") {
      host->has_image = false;
    } else if (verb == "image") {
      sim_.Tell(host->node.name + (host->has_image ? " has" : " lacks") + " the shim's image");
    } else if (verb == "mark-down") {
      swarm_.MarkDown(*host);
    } else if (verb == "unknown-to-leader") {
      host->known_to_leader = false;
    } else if (verb == "mounts-again") {
      host->mounts_again = true;
    } else if (verb == "overwritten") {
      for (auto& [id, volume] : swarm_.volumes) {
        for (swarm::Publication& one : volume.publications) {
          if (one.node_id == host->node.id) one.phase = swarm::Phase::kInUse;
        }
      }
      swarm_.Changed();
    } else if (verb == "lose-reports") {
      host->loses_reports = true;
    } else if (verb == "hang-reports" || verb == "send-reports") {
      swarm_.HangReports(*host, verb == "hang-reports");
    } else if (verb == "lose-mounts") {
      host->machine->LoseMounts();
    } else if (verb == "cut-off" || verb == "reconnect") {
      swarm_.CutOff(*host, verb == "cut-off");
    } else if (verb == "silence") {
      host->machine->Crash();
    } else if (verb == "drain") {
      swarm_.Drain(*host, true);
    } else if (verb == "node-rm") {
      swarm_.RemoveNode(*host);
    } else {
      return false;
    }
    return true;
  }

  void TellRecords() {
    constexpr std::array kPhases = {"pending-publish", "published", "pending-node-unpublish",
                                    "pending-controller-unpublish"};
    for (const auto& [id, volume] : swarm_.volumes) {
      std::string line = absl::StrCat("volume ", volume.name, " (", volume.csi_id, "):");
      for (const swarm::Publication& one : volume.publications) {
        absl::StrAppend(&line, " ", one.node_id, " ", kPhases.at(static_cast<size_t>(one.phase)));
      }
      if (volume.availability != swarm::Availability::kActive) line += " not active,";
      sim_.Tell(volume.publications.empty() ? line + " created" : line);
    }
    for (const auto& [id, service] : swarm_.services) {
      std::string line = "service " + service.spec.name + " runs on:";
      for (const auto& [task_id, task] : service.named ? swarm_.named_tasks : swarm_.tasks) {
        if (task.service_id == id && task.progress == swarm::Progress::kRunning) {
          line += " " + task.node_id;
        }
      }
      sim_.Tell(line);
    }
    for (const auto& [id, disk] : swarm_.disks) {
      if (disk.size > 0)
        sim_.Tell(absl::StrCat(disk.csi_id, " has the size ", disk.size,
                               disk.error.empty() ? "" : ": ", disk.error));
    }
    constexpr std::array kStates = {"taking", "ready", "failed"};
    for (const auto& [id, snapshot] : swarm_.snapshots) {
      sim_.Tell(absl::StrCat("snapshot ", snapshot.name, ": ",
                             kStates.at(static_cast<size_t>(snapshot.state)),
                             snapshot.error.empty() ? "" : ", ", snapshot.error));
    }
    for (const auto& [id, calls] : storage_.snapshots) sim_.Tell("the storage has " + id);
  }

  Sim& sim_;
  Storage& storage_;
  Swarm swarm_;
  std::map<std::string, std::string> ids_;
};

const bool kSwarm = RegisterFixture(
    "swarm", [](auto&&... arguments) { return std::make_unique<SwarmFixture>(arguments...); });

}  // namespace
}  // namespace shim::sim
