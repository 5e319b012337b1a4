#pragma once

#include "commands/mover/platform.h"
#include "core/model/report.h"

namespace shim::mover {

// What the store has for one plugin.
struct Overview {
  std::vector<pb::Order> orders;
  std::vector<pb::Unfinished> unfinished;
  std::vector<pb::LastBackup> backups;
  std::vector<Snapshot> snapshots;
  std::set<std::string> targets;  // Of any plugin's orders that have not ended.
};

absl::StatusOr<Overview> ReadOverview(const Platform& platform, const std::string& driver);

// Adds the times of the last snapshots and backups, and what has failed or is missed.
void Describe(const Overview& overview, absl::Time now, core::Report& report);

// "the backup of data to s3:…"
std::string WordsFor(const pb::Request& request);

}  // namespace shim::mover
