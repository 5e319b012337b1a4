#pragma once

#include "engines/swarm/watcher.h"

// Swarm's calls to the controller service. `watcher` is null without the Docker API.
//
// An attach or detach is never kept waiting for its turn to be retried. Swarm handles one volume at
// a time, and afterwards writes the whole record back as it was before the call: a node's report
// that it has let go, made meanwhile, is lost.
namespace shim::swarm {

async::Task<core::Answer> Create(core::Steward& steward, Watcher* watcher,
                                 core::Operation& operation, core::Request request);
async::Task<core::Answer> Delete(core::Steward& steward, Watcher* watcher,
                                 core::Operation& operation, core::Request request);
async::Task<core::Answer> Attach(core::Steward& steward, Watcher* watcher,
                                 core::Operation& operation, core::Request request);
async::Task<core::Answer> Detach(core::Steward& steward, Watcher* watcher,
                                 core::Operation& operation, core::Request request);

// The operator has named the volume's gone node, so the next detach without a node is settled.
void NoteNamelessDetachSettled(core::Ledger& ledger, const std::string& csi_id);

}  // namespace shim::swarm
