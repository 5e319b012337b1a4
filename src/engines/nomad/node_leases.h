#pragma once

#include "engines/nomad/evidence.h"
#include "engines/nomad/lease.h"

namespace shim::nomad {

// What surrounds each attach and detach: the node's lease, the last look at who uses the volume,
// and the note that tells the other controllers.
//
// Nomad writes a claim before it asks for the attach. So if there is no claim while the lease is
// held, any attach that matters comes after the detach.
class NodeLeases {
 public:
  NodeLeases(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  // An error stops a detach. An attach is never stopped.
  async::Task<absl::Status> Begin(core::Operation& operation, const core::Request& request);
  void End(const core::Request& request, const core::Answer& answer);
  // Until every lease has been returned.
  async::Task<> Finish();

  // The operator's word, for the detaches of the release that is under way.
  void Declare(const std::string& volume_id, const std::string& node_gone);

  // Drops from the ledger what another controller has detached, and writes the notes that are late.
  async::Task<> Reconcile();

 private:
  struct Visit {
    Visit(Link& link, std::string path) : lease(link, std::move(path)) {}

    Lease lease;
    std::optional<Attachment> note;  // As it stands in the store.
    bool keep_note = false;
    async::Future<> over;
  };

  async::Task<> ReadNote(const core::Request& request, Visit& visit);
  async::Task<> NoteAttach(const core::Request& request, Visit& visit);
  async::Task<absl::Status> VetOwnDetach(const core::Operation& operation,
                                         const core::Request& request, Visit& visit);
  async::Task<absl::Status> VetNomadsDetach(const core::Operation& operation,
                                            const core::Request& request);
  absl::Status CheckStillMeant(const core::Operation& operation, const core::Request& request);
  async::Task<> Conclude(core::Request request, bool ok, std::shared_ptr<Visit> visit);

  Link& link_;
  Watcher& watcher_;
  std::map<std::string, std::shared_ptr<Visit>> visits_;                // By node.
  std::map<std::string, std::pair<std::string, absl::Time>> declared_;  // By volume.
  // When a detach that could not be checked was first refused, by volume and node.
  std::map<std::pair<std::string, std::string>, absl::Time> doubted_;
};

}  // namespace shim::nomad
