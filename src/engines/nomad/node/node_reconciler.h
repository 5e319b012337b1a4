#pragma once

#include "engines/nomad/node/mount_records.h"
#include "engines/nomad/node/unmount.h"

namespace shim::nomad {

// What a node plugin's shim does unasked: it tells the controllers what is mounted here, and
// unmounts what is left behind.
class NodeReconciler {
 public:
  NodeReconciler(Link& link, const core::Services& core, const NodeCalls& node_calls)
      : link_(link),
        plugin_(core.plugin),
        host_(core.host),
        records_(link, core, users_),
        unmounter_(link, core, node_calls) {}

  async::Task<> Run();

  // Before a stage or publish: waits a moment for the volume's record, and says why there is none.
  // One that is not `required` waits out an election or a lost request, but no longer trouble.
  async::Task<absl::Status> Announce(core::Operation& operation, bool required);
  // Before an unmount, which would write what the file system has cached: looks whether a failover
  // has taken the volume. No clock tells a machine that it was paused, so it always looks.
  async::Task<> CatchUp(core::Operation& operation);
  bool HasAnnounced(const core::Request& mount) const { return records_.Has(mount); }
  bool IsRevoked(const std::string& volume_id) const { return records_.IsRevoked(volume_id); }
  // After any call to the node, or when a mount has to wait after all.
  void Withdraw(const std::string& volume_id);
  MountUsers& users() { return users_; }
  void Changed() { changed_.Notify(); }
  // The shim is about to end, and Nomad may have stopped calling it.
  void Hurry();

  // A record that is left would hold back the volume's detach.
  bool HasRecords() const { return writing_ || (!records_.empty() && trouble_.ok()); }
  async::Task<> AwaitRecords(absl::Duration limit);

 private:
  async::Task<absl::Status> Round(bool with_pass);

  Link& link_;
  core::Plugin& plugin_;
  core::Host& host_;
  MountUsers users_{link_};
  MountRecords records_;
  Unmounter unmounter_;
  async::Signal changed_;
  async::Signal written_;
  absl::Status trouble_;
  absl::Time troubled_since_ = absl::InfiniteFuture();
  uint64_t looks_asked_ = 0;  // By CatchUp.
  uint64_t looks_done_ = 0;
  bool writing_ = false;
  bool hurried_ = false;
  bool awaited_ = false;  // A mount needs its record, so a round is due even after a failure.
};

}  // namespace shim::nomad
