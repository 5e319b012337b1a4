#include "engines/swarm/calls/mount_links.h"

#include "engines/swarm/state/cluster.h"

namespace shim::swarm {
namespace {

bool IsSwarmsPath(const std::string& path) { return path == kPublishedFolder + VolumeAt(path); }

std::string TargetOf(const std::string& path) {
  return kPublishedFolder + ("." + VolumeAt(path)) + "/" + VolumeAt(path);
}

}  // namespace

std::array<std::string, 2> MountLinks::PathsOf(const std::string& record) {
  return {TargetOf(record), kPublishedFolder + record};
}

async::Task<std::string> MountLinks::Make(std::string volume_id, std::string path) const {
  if (!IsSwarmsPath(path)) co_return path;
  const core::Step* plain = ledger.Find(volume_id, core::Level::kPublished, path);
  if (plain != nullptr) co_return path;
  const std::string target = TargetOf(path);
  const absl::Status made = co_await host.MakeVolatileLink(path, target);
  if (made.ok()) co_return target;
  co_return co_await Follow(volume_id, path);
}

// A power cut can lose the link, and a failing disk the record.
async::Task<std::string> MountLinks::Follow(std::string volume_id, std::string path) const {
  if (!IsSwarmsPath(path)) co_return path;
  const std::string target = TargetOf(path);
  if (ledger.Find(volume_id, core::Level::kPublished, target) != nullptr) co_return target;
  const absl::Status found = co_await host.FindLink(path);
  co_return found.ok() ? target : path;
}

async::Task<> MountLinks::Remove(std::string path) const {
  const std::string target = TargetOf(path);
  (co_await host.RemoveVolatileLink(path, target)).IgnoreError();
}

}  // namespace shim::swarm
