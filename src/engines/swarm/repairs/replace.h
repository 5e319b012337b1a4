#pragma once

#include "engines/swarm/repairs/saved_records.h"

namespace shim::swarm {

// Replaces a record that Swarm would keep "in use" for good, or would never give to a task. It is
// paused, removed and created again.
extern const RecordRepair kReplaceRecord;

// For a volume that the scheduler withholds, and whose record cannot be replaced under its users.
core::Notice WithheldNotice();

// Notes what that goes by: the volumes that the scheduler withholds, and the marks of removed nodes
// that never told their CSI ID.
void ReviewRecords(ReconcilePass& pass);

}  // namespace shim::swarm
