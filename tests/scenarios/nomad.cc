// "start nomad [current] [pass] [one-csi-id] [no-api] [no-secrets-file] [hidden-mounts]": the
// model of Nomad, with the nodes a, b and c.
//
//   > volume ID[@NAMESPACE] [multi [one-writer]] [secret]   > create ID on=a     > delete ID on=b
//   > run JOB volume=ID[@NAMESPACE] [node=c] [linger=10s] [once] [reads] > stop JOB
//   > kill c    > boot c    > cut-off c    > reconnect c    > purge c    > collect    >
//   restart-client c > drain c   > terminate c (the shim gets SIGTERM) > force-drain c   >
//   end-drain c   > saw-secrets b > api silent|works [on=b] [takes=1s] [omits=mounted/c]    >
//   secrets-file    > records > crash-while-replacing
#include "models/nomad.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "scenarios/fixture.h"

namespace shim::sim {
namespace {

nomad::VolumeName VolumeNamed(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, '@');
  return {parts.second.empty() ? "default" : parts.second, parts.first};
}

class NomadFixture final : public Fixture {
 public:
  NomadFixture(Sim& sim, Storage& storage, const core::Policy& policy, const Command& start)
      : sim_(sim),
        storage_(storage),
        nomad_(sim, storage,
               {.current = start.Has("current"),
                .one_csi_id = start.Has("one-csi-id"),
                .policy = policy}) {
    if (start.Has("pass")) storage.excuse_to_take = "the operator has chosen \"pass\"";
    storage.mounts_hidden = start.Has("hidden-mounts");
    nomad_.secrets_file = !start.Has("no-secrets-file");
    // One after the other, so that a is the one that acts.
    for (const char* name : {"a", "b", "c"}) {
      nomad_.AddNode(name).has_api = !start.Has("no-api");
      sim.Run(absl::Milliseconds(100));
    }
  }

  Machine* FindMachine(const std::string& name) override {
    Nomad::Host* host = nomad_.FindHost(name.empty() ? "a" : name);
    return host == nullptr ? nullptr : host->machine.get();
  }

  bool Do(const Command& command) override {
    const std::string name = command.Word(0);
    if (command.verb == "volume") {
      nomad_.CreateVolume(VolumeNamed(name), !command.Has("multi"), command.Has("secret"));
      if (command.Has("one-writer")) nomad_.volumes.at(VolumeNamed(name)).one_writer = true;
    } else if (command.verb == "create") {
      sim_.Spawn(Create(*FindMachine(command.Value("on")), name));
    } else if (command.verb == "delete") {
      sim_.Spawn(Delete(*FindMachine(command.Value("on")), name));
    } else if (command.verb == "run") {
      nomad_.Run(name, {VolumeNamed(command.Value("volume")), command.Value("node"),
                        command.Span("linger", absl::ZeroDuration()), !command.Has("once"),
                        command.Has("reads")});
    } else if (command.verb == "stop") {
      nomad_.Stop(name);
    } else if (command.verb == "collect") {
      nomad_.Collect();
    } else if (command.verb == "api") {
      for (Nomad::Host& host : nomad_.hosts) {
        if (command.Value("on", host.node.name) != host.node.name) continue;
        host.api_omits = command.Value("omits");
        host.api_down = name == "silent";
        host.api_delay = command.Span("takes", absl::ZeroDuration());
      }
    } else if (command.verb == "secrets-file") {
      nomad_.secrets_file = true;
    } else if (command.verb == "crash-while-replacing") {
      sim_.Spawn(CrashWhileReplacing());
    } else if (command.verb == "records") {
      TellRecords();
    } else {
      return Befall(command.verb, nomad_.FindHost(name));
    }
    return true;
  }

 private:
  bool Befall(const std::string& verb, Nomad::Host* host) {
    if (host == nullptr) return false;
    if (verb == "kill") {
      nomad_.PowerOff(*host);
    } else if (verb == "forget-plugin" || verb == "report-plugin") {
      nomad_.Register(*host, verb == "report-plugin");
    } else if (verb == "cut-off" || verb == "reconnect") {
      nomad_.CutOff(*host, verb == "cut-off");
    } else if (verb == "boot") {
      nomad_.PowerOn(*host);
    } else if (verb == "purge") {
      nomad_.Purge(*host);
    } else if (verb == "restart-client") {
      nomad_.RestartClient(*host);
    } else if (verb == "drain") {
      nomad_.Drain(*host);
    } else if (verb == "force-drain") {
      sim_.Spawn(nomad_.ForceDrain(*host));
    } else if (verb == "end-drain") {
      nomad_.EndDrain(*host);
    } else if (verb == "saw-secrets") {
      nomad_.saw_secrets = host->node.name;
    } else if (verb == "terminate") {
      sim_.Spawn(Terminate(*host));
    } else {
      return false;
    }
    return true;
  }

  async::Task<> Create(Machine& controller, std::string name) {
    const core::Request request = {.method = core::Method::kCreate, .name = name};
    const core::Answer made = co_await controller.Call(request, absl::Minutes(1));
    nomad_.CreateVolume(VolumeNamed(name), /*single_node=*/true, /*secret=*/false, made.volume.id);
  }

  async::Task<> Delete(Machine& controller, std::string name) {
    const core::Request request = {.method = core::Method::kDelete,
                                   .volume_id = nomad_.volumes.at(VolumeNamed(name)).csi_id};
    co_await controller.Call(request, absl::Minutes(1));
    nomad_.Deregister(VolumeNamed(name));
  }

  async::Task<> Terminate(Nomad::Host& host) {
    co_await host.machine->shim()->Finish();
    sim_.Tell(host.node.name + ": the shim is ready to end");
  }

  async::Task<> CrashWhileReplacing() {
    while (!nomad_.volumes.empty()) co_await async::Sleep(absl::Microseconds(100));
    FindMachine("a")->Crash();
  }

  void TellRecords() {
    for (const auto& [name, volume] : nomad_.volumes) {
      std::string line =
          absl::StrCat("volume ", name.ToString(), volume.secret ? " (with its secret)" : "", ":");
      for (const auto& [id, begun] : volume.holders)
        absl::StrAppend(&line, " claimed by ", id, ",");
      const std::string held = storage_.Held(volume.csi_id);
      sim_.Tell(line + " " + (held.empty() ? "not attached" : held));
    }
    for (const auto& [path, variable] : nomad_.variables) {
      if (!path.ends_with("/acting")) sim_.Tell("variable " + path);
    }
  }

  Sim& sim_;
  Storage& storage_;
  Nomad nomad_;
};

const bool kNomad = RegisterFixture(
    "nomad", [](auto&&... arguments) { return std::make_unique<NomadFixture>(arguments...); });

}  // namespace
}  // namespace shim::sim
