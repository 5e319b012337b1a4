#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// The image of the shim's own tasks: holders, queries and `verify`. Each node makes it for itself.
class OwnImage {
 public:
  OwnImage(const core::Services& core, Api& api) : core_(core), api_(api) {}

  // Makes it, unless this node has it.
  async::Future<> Provide();
  // The same, for each poll, if it is worth a look.
  void Check();
  const absl::Status& trouble() const { return trouble_; }

 private:
  async::Task<> Await();

  const core::Services core_;
  Api& api_;
  absl::Status trouble_;
  absl::Time checked_ = absl::InfinitePast();
  async::Future<> provided_ = async::Future<>::Ready({});
};

}  // namespace shim::swarm
