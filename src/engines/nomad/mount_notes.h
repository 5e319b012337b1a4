#pragma once

#include "engines/nomad/link.h"
#include "engines/nomad/variables.h"

namespace shim::nomad {

// Keeps this node's notes of what it has mounted in step with the ledger.
class MountNotes {
 public:
  MountNotes(Link& link, const core::Ledger& ledger, const core::CallHistory& history)
      : link_(link), ledger_(ledger), history_(history) {}

  // A stage or publish is about to be sent, and has ended.
  void Begin(const std::string& volume_id) { mounting_.insert(volume_id); }
  void End(const std::string& volume_id) { mounting_.erase(volume_id); }

  bool Has(const std::string& volume_id) const { return written_.contains(volume_id); }
  bool empty() const { return written_.empty(); }
  // Whether Write has anything to do, as far as that is known without asking Nomad.
  bool AreBehind() const { return Wanted() != written_; }

  // `node` is this node's CSI ID. Unless the ledger is `complete`, a note of a volume that it does
  // not know stays.
  async::Task<absl::Status> Write(std::string node, bool complete);

 private:
  using Errors = std::map<std::string, std::string>;  // By volume; empty if no call is failing.

  Errors Wanted() const;

  Link& link_;
  const core::Ledger& ledger_;
  const core::CallHistory& history_;
  Errors written_;
  std::set<std::string> mounting_;
};

}  // namespace shim::nomad
