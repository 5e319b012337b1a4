#pragma once

#include <set>

#include "core/model/failover.h"
#include "engines/nomad/api.h"

// What the shim keeps in Nomad's Variables. Each has the item "format". One in another format is
// refused by name, and left as it is.
namespace shim::nomad {

// A volume is attached to a node, or may be. Nomad keeps no such record, and forgets the CSI ID of
// a node that is purged. It is written before the attach, under the node's lease.
struct Attachment {
  std::string volume_id;
  std::string node;                                      // The CSI ID.
  std::string node_id;                                   // Nomad's; empty until it is known.
  bool settled = true;                                   // No attach is on its way.
  std::optional<std::vector<std::string>> secret_names;  // Unset if no shim saw the attach.
  std::string error;                                     // Of the last attach, if that failed.
  bool released = false;  // The operator has detached it, and Nomad has yet to ask for that.

  // Not stored: the Variable's index, and when this shim first saw that.
  uint64_t index = 0;
  absl::Time seen;
};

// A volume is staged or published on a node, or may be. That node's shim writes it before the
// stage, and deletes it after the unstage. Nomad detaches whether or not its unmount has succeeded.
struct Mount {
  std::string volume_id;
  std::string node;     // The CSI ID.
  std::string node_id;  // Nomad's.
  std::string error;    // Of a call that is failing there.
  bool read_only = false;
  std::set<std::string> users;  // The target paths of the allocations that may use it.
  // A failover sets these two. The node has to drop that mount, and then deletes the record.
  bool revoked = false;  // The volume may have been taken from the node.
  bool fenced = false;   // It has, so no other node waits for this one.

  // Not stored, as above.
  uint64_t index = 0;
  absl::Time seen;
  std::string path;
};

struct StoredFailover : core::Failover {
  uint64_t index = 0;  // As above.
  absl::Time seen;
};

// A registration that is being replaced: enough for any shim to put it back.
struct SavedVolume {
  const VolumeName& name() const { return withheld.volume; }

  std::string spec;
  Withheld withheld;
};

// Who has a lease.
struct Holder {
  std::string process;
  std::string node_id;
};

Items Encode(const Attachment& attachment);
Items Encode(const Mount& mount);
Items Encode(const SavedVolume& saved);
// `uptime` makes each renewal differ from the last, which is all that anyone reads in it.
Items Encode(const Holder& holder, absl::Duration uptime);

absl::StatusOr<Attachment> DecodeAttachment(const Variable& variable);
absl::StatusOr<Mount> DecodeMount(const Variable& variable);
absl::StatusOr<SavedVolume> DecodeSavedVolume(const Variable& variable);
absl::StatusOr<StoredFailover> DecodeFailover(const Variable& variable);
// Empty if it cannot be told. A lease in any format is honoured for as long as it is renewed.
Holder HolderOf(const Variable& lease);

}  // namespace shim::nomad
