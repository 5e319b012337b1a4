#pragma once

#include <set>

#include "core/ports.h"
#include "models/sim.h"

namespace shim::sim {

struct PluginKind {
  bool attaches = true;
  bool stages = true;
  bool strict = true;  // A lax plugin carries out what is out of order.
  bool idempotent = true;
  bool slow = false;  // Under faults, some calls outlast any engine's deadline.

  static PluginKind Any(Sim& sim);
};

// A CSI plugin on every node, and the storage behind it. It fails the run when a call breaks CSI's
// order, overlaps another, or takes a volume from its user, whether or not it would refuse the
// call.
class Storage {
 public:
  struct Disk {
    std::string name;
    std::set<std::string> attached;
  };
  struct Mount {
    std::string volume_id;
    std::string staging_path;  // Empty for a stage itself.
    bool stage = false;
    bool late = false;  // Made by a call that was lost, so that nobody may know of it yet.
  };
  // What the next calls of one method do. Scenarios set these, and chance does otherwise.
  struct Script {
    core::Code code = core::Code::kOk;
    absl::Duration takes;
    std::optional<absl::Duration> lands_after;  // It fails, and does its work later all the same.
    int times = 1;
  };

  Storage(Sim& sim, PluginKind sort) : kind(sort), sim_(sim) {}

  // `caller` stands for one connection; its calls go on after Disconnect, with nobody waiting.
  async::Future<core::Answer> Serve(const std::string& node, const void* caller,
                                    core::Request request);
  void Disconnect(const void* caller);
  void PowerOff(const std::string& node);

  // A container, for as long as it has its mount. A `late` one took it when the engine had begun
  // to unpublish: no check can then stop that call, but the volume must stay staged and attached.
  void StartUser(const std::string& node, const std::string& path, bool late = false);
  void StopUser(const std::string& node, const std::string& path);

  std::shared_ptr<const core::MountTable> Table(const std::string& node);
  // What is attached or mounted, in words; empty if nothing is.
  std::string Held(const std::string& volume_id) const;
  // A lost stage has landed that no ledger knows of any more, and the plugin refuses the detach.
  bool IsStuck(const std::string& volume_id) const;

  const PluginKind kind;
  std::map<std::string, Disk> disks;
  std::map<std::string, std::map<std::string, Mount>> mounts;  // By node and path.
  std::map<core::Method, Script> scripts;
  std::map<std::string, core::Method> broken;  // By volume: the call that always fails.
  // Volumes for which less is promised; their users are protected all the same. A crash took
  // records of the first that a failing disk never got. The engine skipped an attach of the second.
  std::set<std::string> forgotten;
  std::set<std::string> skipped;
  // Attaches from different shims to one node may overlap: the engine has no store for a lease.
  bool shims_may_overlap = false;

 private:
  struct Work {
    std::string node;
    const void* caller = nullptr;
    core::Request request;
    bool late = false;
    bool cancelled = false;
  };

  struct User {
    std::string node;
    std::string path;
    Mount mount;
    bool late = false;
  };

  async::Task<> Carry(std::shared_ptr<Work> work, async::Future<core::Answer> answer);
  Script ScriptFor(const core::Request& request);
  bool IsBusy(const Work& work);
  std::string Objection(const Work& work, bool& shims_fault);
  void CheckUsers(const Work& work);
  core::Answer Apply(const Work& work);
  core::Answer Create(const core::Request& request);
  std::string OtherNodeWith(const Work& work) const;

  Sim& sim_;
  std::list<std::shared_ptr<Work>> working_;
  std::vector<User> users_;
  int made_ = 0;
};

}  // namespace shim::sim
