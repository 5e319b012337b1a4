#pragma once

#include "engines/nomad/api.h"
#include "models/machine.h"

namespace shim::sim {

// Nomad's servers and clients, with a monolith plugin and its shim on every node. It follows
// Nomad's source in when claims are written, released and forgotten, and fails the run when the
// shim harms a registration or an allocation that is still stopping, or a volume gets two writers.
class Nomad {
 public:
  struct Options {
    // As from 1.11, rather than 1.5: one controller call at a time, the namespace in the staging
    // path, no release before the client's word, none pinned by a purged node, and no call to a
    // plugin that was told to stop.
    bool current = false;
    bool shaky_api = false;   // Under faults it fails, hangs and omits.
    bool one_csi_id = false;  // For all nodes, as some jobs of plugins without an attach step have.
    core::Policy policy;
  };

  struct Host {
    nomad::Node node;
    std::unique_ptr<Machine> machine;
    bool listed = true;
    bool cut_off = false;
    bool has_api = true;
    bool api_down = false;
    absl::Duration api_delay;
    std::string api_omits;   // Its lists lack the Variables that have this in their paths.
    absl::Time api_failed;   // When a request of its shim last did.
    bool registered = true;  // The client calls the plugin.
    int outages = 0;
    int boots = 0;
    absl::Time back = absl::InfinitePast();              // When it last ceased to be down.
    std::map<std::string, std::set<std::string>> users;  // The client's count, by staging path.
    std::map<std::string, int> losses_before;  // The machine's at a disk's first call there.

    bool IsReachable() const { return machine->powered() && !cut_off; }
  };

  struct Allocation : nomad::Allocation {
    Host* host = nullptr;
    nomad::VolumeName volume;
    std::string csi_id;
    absl::Duration linger;  // How long it takes to stop.
    absl::Time told;
    absl::Time omitted;  // When a list last left it out.
    std::string error;   // Why it could not be set up.
    std::string replaces;
    bool reads = false;
    bool one_writer = false;  // Its volume allows no other.
    bool collected = false;
    bool exposed = false;     // Nomad itself has begun to unmount it.
    int writes_in_boot = -1;  // Of its host, for as long as its container runs.
  };

  struct Volume : nomad::Volume {
    bool secret = false;
    std::map<std::string, bool> holders;  // By allocation: whether its release has begun.
    std::set<std::string> unmounted;
  };

  struct Job {
    nomad::VolumeName volume;
    std::string node;  // Any, if empty.
    absl::Duration linger;
    bool reschedules = true;
    bool reads = false;
    bool blocked = false;
    std::string allocation;
    absl::Time placed;  // Or found to be blocked.
  };

  static constexpr absl::Duration kKillTimeout = absl::Seconds(20);  // Of the plugin's task.

  Nomad(Sim& sim, Storage& storage, const Options& how);

  Host& AddNode(const std::string& name);
  Host* FindHost(const std::string& name_or_id);
  void PowerOff(Host& host);
  // An agent that starts tells of its plugin only some seconds later.
  void Register(Host& host, bool with_plugin);
  void PowerOn(Host& host);
  void CutOff(Host& host, bool cut);
  void Purge(Host& host);
  void Drain(Host& host);
  // Stops the plugin together with its users.
  async::Task<> ForceDrain(Host& host);
  void EndDrain(Host& host);
  // The client forgets who uses which staging path.
  void RestartClient(Host& host);

  // `csi_id` is of a disk that exists. Without it, one is made.
  void CreateVolume(const nomad::VolumeName& name, bool single_node, bool secret,
                    const std::string& csi_id = "");
  void Deregister(const nomad::VolumeName& name);
  void Run(const std::string& name, Job job);
  void Stop(const std::string& name);
  // Removes the allocations that have ended, as `system gc` does.
  void Collect();

  // Whether the disk is attached to a purged node, and no shim has a way to know of that.
  bool HasLostAttachment(const std::string& csi_id) const;

  const Options options;
  std::list<Host> hosts;
  std::map<nomad::VolumeName, Volume> volumes;
  std::map<std::string, Allocation> allocations;
  std::map<std::string, Job> jobs;
  std::map<std::string, nomad::Variable> variables;
  bool secrets_file = true;  // The shims' file has every volume's secret.
  std::string saw_secrets;   // The node whose controller got the creates.

 private:
  friend class NomadApi;

  // The attach of a disk to a node, until a Variable tells of it. Any controller that was asked may
  // be the one that made it.
  struct Attach {
    std::map<Host*, int> controllers;  // With the losses of each at that time.
    absl::Time asked;
  };

  core::EngineFactory RulesFor(Host& host);
  async::Task<> Schedule();
  void Place(const std::string& name, Job& job);
  async::Task<> Miss(Host& host, int outage);
  void Lose(Host& host);
  void FailRequest(Host& host);
  void CheckAttachesRecorded();

  async::Task<> Live(Allocation& allocation);
  async::Task<bool> Claim(Allocation& allocation);
  async::Task<bool> Mount(Allocation& allocation);
  async::Task<bool> Unmount(Allocation& allocation);
  async::Task<> GiveUpClaim(Allocation& allocation);
  async::Task<> Reach(const Host& host);
  async::Task<core::Answer> CallController(core::Request request);
  core::Request NodeRequest(core::Method method, const Allocation& allocation) const;

  // Any write to the table of volumes wakes the watcher of each.
  void Wrote(Volume* volume);
  async::Task<> Reap(nomad::VolumeName name);
  async::Task<bool> Release(Allocation& allocation);
  bool IsOver(const Allocation& allocation) const;
  Volume* Claimed(const Allocation& allocation);
  void CheckOneWriter(const Allocation& allocation);

  Sim& sim_;
  Storage& storage_;
  uint64_t index_ = 1;
  uint64_t volumes_index_ = 1;
  int made_ = 0;
  bool calling_ = false;
  std::map<nomad::VolumeName, bool> reaping_;  // Whether it has been woken again meanwhile.
  std::set<nomad::VolumeName> secret_;         // Those that were created with one.
  std::multiset<std::string> detaching_;       // By CSI ID and node.
  std::map<std::pair<std::string, std::string>, Attach> unrecorded_;  // Likewise.
  absl::Time api_failed_;                                             // For any shim.
  async::Signal changed_;                                             // Allocations or nodes.
  async::Signal written_;  // What blocking queries wait for.
};

}  // namespace shim::sim
