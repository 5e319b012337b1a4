#pragma once

#include <set>

#include "core/model/mounts.h"
#include "core/model/request.h"
#include "models/sim.h"

namespace shim::sim {

// The causes for which less is promised. A volume's users are protected all the same.
inline constexpr char kLostRecords[] = "a crash took records that a failing disk never got";
inline constexpr char kFalseError[] = "the plugin gave a final error for work that it did";
inline constexpr char kHiddenMounts[] = "a call was in doubt, and the mount table is hidden";
inline constexpr char kUnknownPublish[] =
    "the engine unstaged early, with the mount table hidden and the ledger's records lost";
inline constexpr char kNomadsOrder[] =
    "Nomad detached before an ended or lost allocation had unmounted";
inline constexpr char kLostNote[] = "the only record of an attach was purged with its controller";
inline constexpr char kNoLease[] = "two shims had no lease to order their attaches";

// What a shim has decided on the engine's word can reach the storage this much later.
inline constexpr absl::Duration kLateAction = absl::Seconds(20);

struct PluginKind {
  bool attaches = true;
  bool stages = true;
  bool strict = true;  // A lax plugin carries out what is out of order.
  bool idempotent = true;
  bool slow = false;  // Under faults, some calls outlast any engine's deadline.
  // What every attach and detach takes on top, also once the faults are over, as in a cloud.
  absl::Duration attach_time;
  bool fences = false;  // A detach succeeds whatever is mounted, and shuts that node out.

  static PluginKind Any(Sim& sim);
  // How much longer such a plugin needs for the calls that have piled up.
  absl::Duration backlog() const { return 20 * attach_time; }
};

// A CSI plugin on every node, and the storage behind it. It fails the run when a call breaks CSI's
// order, overlaps another, or takes a volume from its user, whether or not it would refuse the
// call.
class Storage {
 public:
  struct Disk {
    std::string name;
    std::set<std::string> attached;
    bool unrecorded = false;  // A crash took the record of its create.
    core::Topology topology;
    int64_t size = 0;
    int64_t file_system = 0;
    std::string source;  // The volume or snapshot that it was filled from.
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
    bool works_anyway = false;  // In spite of a final error.
  };

  Storage(Sim& sim, PluginKind sort) : kind(sort), sim_(sim) {}

  // `caller` stands for one connection; its calls go on after Disconnect, with nobody waiting.
  async::Future<core::Answer> Serve(const std::string& node, const void* caller,
                                    core::Request request);
  void Disconnect(const std::string& node, const void* caller);
  void PowerOff(const std::string& node);

  // A container, for as long as it has its mount. A `late` one took it when the engine had begun
  // to unpublish: no check can then stop that call, but the volume must stay staged and attached.
  void StartUser(const std::string& node, const std::string& path, bool late = false);
  void StopUser(const std::string& node, const std::string& path);

  // Whether that node's mounts of the volume can write no more.
  bool IsShutOut(const std::string& node, const std::string& volume_id) const;
  void ShutDown(const std::string& node, const std::string& path);

  std::shared_ptr<const core::MountTable> Table(const std::string& node);
  // What is attached or mounted, in words; empty if nothing is.
  std::string Held(const std::string& volume_id) const;
  // The cause lasts until nothing of the volume is held or under way. `subject` may be a name.
  void Excuse(const std::string& subject, const char* cause);
  // Why a shim may leave the volume held, or an empty text.
  std::string ExcuseToKeep(const std::string& volume_id) const;
  // The same, but only while a mount is left for which the plugin or the shim refuses the detach.
  std::string ExcuseToBlock(const std::string& volume_id) const;

  const PluginKind kind;
  std::map<std::string, Disk> disks;
  std::map<std::string, int> snapshots;  // By name, which is its ID: how often it was asked for.
  std::map<std::string, std::map<std::string, Mount>> mounts;  // By node and path.
  std::map<std::string, core::Segments> zones;                 // By node.
  std::map<core::Method, Script> scripts;
  std::map<std::string, core::Method> broken;  // By volume: the call that always fails.
  std::optional<core::Method> crashes_at;
  int64_t size_unit = 1;  // An expand rounds down to it.
  // Whether the engine's record names a node. A plugin with no attach step has no other trace of
  // it.
  std::function<bool(const std::string&)> is_claimed = [](const std::string&) { return false; };
  // Why a volume may be taken from its user. Only a story in which the operator asks for that has
  // one.
  std::string excuse_to_take;
  // Whether the engine calls the node down, or did so a moment ago.
  std::function<bool(const std::string&)> was_down = [](const std::string&) { return false; };
  bool detach_is_trusted = false;  // The shims are told that it fences, rightly or not.
  std::function<void(const std::string&)> switch_off;  // What the fence service does.
  bool fence_service_fails = false;
  int shut_out_users = 0;  // How often a detach has shut out a node that still had the volume.
  bool mounts_hidden = false;
  // Attaches from different shims to one node may overlap: the engine has no store for a lease.
  bool shims_may_overlap = false;

 private:
  struct Work {
    std::string node;
    const void* caller = nullptr;
    core::Request request;
    absl::Time began;
    bool late = false;
    bool cancelled = false;
    bool unrecorded = false;
    bool fences = false;
  };

  struct User {
    std::string node;
    std::string path;
    Mount mount;
    bool late = false;
  };

  async::Task<> Carry(std::shared_ptr<Work> work, async::Future<core::Answer> answer);
  void EndExcuses(const std::string& volume_id);
  Script ScriptFor(const core::Request& request);
  bool IsBusy(const Work& work);
  std::string Objection(const Work& work, bool& shims_fault);
  void CheckTopology(const Work& work);
  void CheckUsers(const Work& work);
  core::Answer Apply(const Work& work);
  core::Answer Create(const core::Request& request);
  bool Has(const std::string& node, const std::string& volume_id) const;
  std::string OtherNodeWith(const Work& work) const;

  Sim& sim_;
  std::list<std::shared_ptr<Work>> working_;
  std::vector<User> users_;
  std::map<std::string, std::string> excuses_;  // By volume.
  // The volumes of which only the mount table can tell: a call to a node has failed or gone
  // unheard, or a shim has ended while they were mounted.
  std::set<std::string> doubted_;
  std::set<std::pair<std::string, std::string>> shut_out_;  // By node and volume.
  int made_ = 0;
};

}  // namespace shim::sim
