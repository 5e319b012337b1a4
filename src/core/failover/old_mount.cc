#include "core/failover/old_mount.h"

#include "core/ports/host.h"

namespace shim::core {

async::Task<> DiscardCachedWrites(const Services& core, std::string volume_id,
                                  std::set<std::string> paths) {
  const std::shared_ptr<const MountTable> table = co_await core.host.Mounts();
  const std::optional<std::string> path = table ? OwnFileSystem(*table, paths) : std::nullopt;
  if (!path) co_return;
  const absl::Status status = co_await core.host.ShutDownFileSystem(*path);
  core.tracer.Repaired(
      volume_id, {"failover", "shutting down its old file system, as it was taken from this node"},
      status);
}

}  // namespace shim::core
