#pragma once

#include "engines/nomad/node/mount_users.h"
#include "engines/nomad/state/link.h"
#include "engines/nomad/state/variables.h"

namespace shim::nomad {

// Keeps this node's records of what it has mounted in step with the ledger. A record names each
// user before its publish is sent, so after a restart it tells of those that the ledger has missed.
class MountRecords {
 public:
  MountRecords(Link& link, const core::Services& core, MountUsers& users)
      : link_(link), core_(core), users_(users) {}

  // A stage or publish is about to be sent, and has ended.
  void Begin(const core::Request& mount) { mounting_[mount.volume_id] = core::PlaceOf(mount); }
  void End(const std::string& volume_id) { mounting_.erase(volume_id); }

  // Whether Nomad has a record that covers that stage or publish.
  bool Has(const core::Request& mount) const;
  // Whether a failover has taken the volume, and its old mount has yet to go.
  bool IsRevoked(const std::string& volume_id) const { return revoked_.contains(volume_id); }
  bool empty() const { return written_.empty() && own_.empty(); }
  // Whether Write has anything to do, as far as that is known without asking Nomad.
  bool AreBehind() const;

  // `node` is this node's CSI ID. Unless the ledger is `complete`, a record of a volume that it
  // does not know stays.
  async::Task<absl::Status> Write(std::string node, bool complete);

 private:
  struct Record {
    std::string error;  // Empty if no call is failing.
    bool read_only = true;
    std::set<std::string> users;

    bool operator==(const Record&) const = default;
  };
  using Records = std::map<std::string, Record>;  // By volume.
  using Stored = std::map<std::string, Mount>;    // By path.

  Records Wanted() const;
  async::Task<absl::StatusOr<Stored>> Read(const std::string& node);
  bool MayBeStaged(const std::string& volume_id) const;
  async::Task<> TakeInUsers();
  async::Task<> TakeInFailovers();

  Link& link_;
  const core::Services& core_;
  MountUsers& users_;
  Records written_;
  Stored stored_;
  std::map<std::string, std::string> mounting_;  // The path, by volume.
  std::map<std::string, bool> revoked_;  // By volume: whether its cached writes are discarded.
  std::set<std::string> own_;  // The volumes whose records this process has taken in, or written.
  std::map<std::string, absl::Time> in_doubt_until_;  // By volume.
};

}  // namespace shim::nomad
