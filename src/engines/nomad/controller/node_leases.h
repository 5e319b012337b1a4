#pragma once

#include "engines/nomad/controller/evidence.h"
#include "engines/nomad/state/lease.h"

namespace shim::nomad {

// What surrounds each attach and detach: the node's lease, and the record that tells the other
// controllers.
//
// Nomad writes a claim before it asks for the attach. So if there is no claim while the lease is
// held, any attach that matters comes after the detach.
class NodeLeases {
 public:
  NodeLeases(Link& link, Watcher& watcher, core::Ledger& ledger, const core::CallHistory& history)
      : link_(link), watcher_(watcher), ledger_(ledger), history_(history) {}

  // It goes on without the lease if the store does not answer.
  async::Task<> Begin(core::Operation& operation, const core::Request& request);
  // In between, for the shim's own detach: an error unless the lease is held.
  absl::Status CheckHeld(const std::string& node) const;
  void KeepRecordIfClaimed(const core::Detach& detach, const VolumeEvidence& evidence);
  void End(const core::Request& request, const core::Answer& answer);
  // Until every lease has been returned.
  async::Task<> Finish();

  // Drops from the ledger what another controller has detached, and writes the records that are
  // late.
  async::Task<> Reconcile();

 private:
  struct LeasedCall {
    std::shared_ptr<Lease> lease;
    absl::Time held_since;
    std::string volume_id;
    absl::Status taken;
    std::optional<Attachment> record;  // As it stands in the store.
    bool keep_record = false;
    bool release_record = false;
    async::Future<> followed;  // Another call for the node has come.
    async::Future<> over;
  };

  // Nothing if it cannot be read, and a new one if there is none.
  async::Task<std::optional<Attachment>> ReadRecord(std::string volume_id, std::string node);
  async::Task<> RecordLate(Attachment record);
  async::Task<> RecordAttach(const core::Request& request, LeasedCall& call);
  async::Task<> Conclude(core::Request request, core::Answer answer,
                         std::shared_ptr<LeasedCall> call);

  Link& link_;
  Watcher& watcher_;
  core::Ledger& ledger_;
  const core::CallHistory& history_;
  std::map<std::string, std::shared_ptr<LeasedCall>> calls_;  // By node.
};

}  // namespace shim::nomad
