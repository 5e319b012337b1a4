#pragma once

#include "engines/nomad/evidence.h"
#include "engines/nomad/lease.h"

namespace shim::nomad {

// The repairs that one shim makes for the whole plugin. The others stand by to take over.
class Reconciler {
 public:
  Reconciler(Link& link, Watcher& watcher);

  async::Task<> Run();
  // Lets a replacement end, and hands over.
  async::Task<> Finish();

  bool IsActing() const { return lease_.IsHeld(); }
  const std::string& acting_node() const { return lease_.holder_node(); }
  // What last stopped a repair of the volume.
  std::vector<std::string> Obstacles(const std::string& volume_id) const;

 private:
  // Something that needs repair, from when it was first seen until it is no longer seen.
  struct Case {
    std::string volume_id;
    std::string space;  // Where jobs may be blocked by it.
    absl::Time due;
    int64_t wakes_before = 0;
    absl::Duration pause;
    absl::Status obstacle;
    bool busy = false;
    bool seen = false;
  };

  async::Task<> Pass();
  // True if Nomad has been woken for one of them for minutes, and it is still there.
  bool ConsiderClaims(const std::string& volume_id, const VolumeState& state,
                      const Membership& members);
  async::Task<absl::Status> CountedWake(std::string volume_id);
  void ConsiderAttachments(const VolumeState& state, const Membership& members, bool woken_in_vain);
  async::Task<> Adopt(const ClusterSnapshot& snapshot);
  async::Task<> ConsiderSaved();
  async::Task<> ConsiderLeases();
  void CloseCases();
  async::Task<absl::Status> Evaluate(std::string space);

  // Notes that the case stands. Not null if it has stood for `grace`, and its pause is over.
  Case* Due(const std::string& key, const std::string& volume_id, absl::Duration grace);
  void Start(Case& repair, async::Task<absl::Status> work);
  async::Task<> Attempt(Case& repair, async::Task<absl::Status> work);

  Link& link_;
  Watcher& watcher_;
  Lease lease_;
  std::map<std::string, Case> cases_;
  std::set<std::string> blocked_in_;  // Namespaces whose blocked jobs are still to be evaluated.
  std::shared_ptr<const ClusterSnapshot> last_snapshot_;  // Of the last round in this term.
  bool waking_ = false;
  int64_t wakes_ = 0;
  bool stopping_ = false;
  async::Signal attempted_;
};

}  // namespace shim::nomad
