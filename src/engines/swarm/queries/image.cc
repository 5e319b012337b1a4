#include "engines/swarm/queries/image.h"

#include "core/model/policy.h"

namespace shim::swarm {
namespace {

// A node without the image cannot answer a query.
constexpr absl::Duration kCheckInterval = absl::Seconds(10);

}  // namespace

async::Future<> OwnImage::Provide() {
  const core::Repairs& repairs = core_.policy.repairs;
  if (provided_.ready() &&
      (repairs.holders == core::Mode::kOn || repairs.query == core::Mode::kOn)) {
    provided_ = {};
    checked_ = core_.executor.Now();
    core_.executor.Spawn(Await());
  }
  return provided_;
}

async::Task<> OwnImage::Await() {
  trouble_ = co_await api_.ProvideImage();
  provided_.Resolve();
}

// A holder that is rejected for want of its image lets go of a volume that a task may be starting
// on. Where a volume is mounted already, no call tells of the holder's coming.
void OwnImage::Check() {
  const auto is_mounted = [](const auto& entry) {
    return LevelOf(entry.second) >= core::Level::kStaged;
  };
  if (core_.executor.Now() - checked_ >= kCheckInterval || !core_.history.Failures().empty() ||
      std::ranges::any_of(core_.ledger.volumes(), is_mounted)) {
    Provide();
  }
}

}  // namespace shim::swarm
