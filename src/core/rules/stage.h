#pragma once

#include "core/steward.h"

// A volume is unstaged once nothing is published from it, and never before.
namespace shim::core {

// The engine's calls.
async::Task<Answer> Unstage(Steward& steward, Operation& operation, Request request);
async::Task<Answer> Publish(Steward& steward, Operation& operation, Request request);
async::Task<Answer> Unpublish(Steward& steward, Operation& operation, Request request);

// The unstage is to follow the last unpublish, unless the engine stages again first.
void OweUnstage(Steward& steward, const std::string& volume_id, const std::string& staging_path);
// The engine now relies on this stage.
void Acknowledge(Ledger& ledger, const std::string& volume_id, const std::string& staging_path);

// A path at which the volume is published from that staging path, by the ledger or by `table`
// (null if it cannot be seen). Drops uncertain publishes that the table does not show, once they
// can no longer land.
std::optional<std::string> FindPublish(Ledger& ledger, const MountTable* table,
                                       const std::string& volume_id,
                                       const std::string& staging_path);

// When a stage that no caller heard of stops waiting for the engine's retry.
absl::Time AbandonedAt(const Steward& steward, const std::string& volume_id);

enum class Patience { kNone, kUsual };

// Whether PayUnstages might send anything, going by the ledger.
bool OwesUnstage(const Steward& steward, const std::string& volume_id, Patience patience);
// Sends the unstages that are owed and safe. One that fails stays owed.
async::Task<> PayUnstages(Steward& steward, Operation& operation, std::string volume_id,
                          Patience patience);

}  // namespace shim::core
