#pragma once

#include "engines/swarm/api/objects.h"

// What the shim keeps in Swarm's store about disks, snapshots and failovers. Each entry is a config
// that no service uses. Its content is in a label, because Swarm lets only those change.
namespace shim::swarm_api {

// `key` tells it from the others of that role.
http::Json EntrySpec(const std::string& driver, const std::string& role, const std::string& key,
                     const std::string& entry);

// Of any plugin, as no two have a volume of one name.
Read<swarm::Unfinished> ReadUnfinished(const http::Json& config, const std::string& driver);

http::Json DiskSpec(const std::string& driver, const swarm::Disk& disk);
http::Json HandoverSpec(const std::string& driver, const swarm::Handover& handover);
Read<swarm::Handover> ReadHandover(const http::Json& config, const std::string& driver);

http::Json ClaimSpec(const std::string& driver, const swarm::ContainerClaim& claim);
Read<swarm::ContainerClaim> ReadClaim(const http::Json& config, const std::string& driver);
http::Json FailoverSpec(const std::string& driver, const core::Failover& failover);
Read<core::Failover> ReadFailover(const http::Json& config, const std::string& driver);

http::Json SnapshotSpec(const std::string& driver, const swarm::VolumeSnapshot& snapshot);

Read<swarm::Disk> ReadDisk(const http::Json& config, const std::string& driver);
Read<swarm::VolumeSnapshot> ReadSnapshot(const http::Json& config, const std::string& driver);

}  // namespace shim::swarm_api
