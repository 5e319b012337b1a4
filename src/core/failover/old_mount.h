#pragma once

#include "core/services.h"

namespace shim::core {

// On a node that is back, for a volume that was taken from it: discards what its file system has
// cached, so that neither the old task nor the unmount writes through it. `paths` are where the
// volume is staged or published.
//
// It leaves alone a file system that serves anything else too, such as a host's disk or an NFS
// share. The proof alone protects those.
async::Task<> DiscardCachedWrites(const Services& core, std::string volume_id,
                                  std::set<std::string> paths);

}  // namespace shim::core
