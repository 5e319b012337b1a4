#pragma once

#include "core/model/mounts.h"
#include "core/model/report.h"
#include "proxy/admin/messages.h"

namespace shim::admin {

// The core's report as a message with one Shim. Nodes go by the operator's names throughout, and
// this one by `host_name` unless the engine has a name for it. `node_id` is its CSI ID, if any.
api::Report Encode(const core::Report& report, const std::string& host_name,
                   const std::string& node_id);

// As much of a report as the ledger alone gives.
absl::StatusOr<core::Report> ReadLedger(const std::string& state_dir);

// Sets a volume's state, nodes and age from its steps, claims and users.
void Summarize(api::Volume& volume, const std::string& own_node);

// Gives each staged or published step the mount that is at its path.
void AddMounts(api::Report& report, const core::MountTable& table);

}  // namespace shim::admin
