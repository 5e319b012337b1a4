#pragma once

#include "engines/nomad/state/link.h"

namespace shim::nomad {

// A lock in a Variable. Its holder rewrites it every few seconds, and whoever has seen it unchanged
// for kLife may take it. Each measures that on its own clock, so no clocks need agree.
class Lease {
 public:
  static constexpr absl::Duration kLife = absl::Seconds(10);

  // One process must not have two for the same path at a time.
  Lease(Link& link, std::string path);

  // Waits for as long as another holds it and `wanted` says yes, which is asked every `poll`.
  // CANCELLED if it said no; any other error is the store's.
  async::Task<absl::Status> Take(std::function<bool()> wanted, absl::Duration poll);

  // Turns false before anyone else can have taken it.
  bool IsHeld() const;
  // Where it was held when this process last looked.
  const std::string& holder_node() const { return holder_node_; }

  // Safe whether or not it is held.
  async::Task<> Return();

 private:
  struct Term {
    uint64_t index = 0;
    absl::Time renewed;  // When the last write that landed was sent.
    async::Future<> returned;
    async::Future<> over;
  };

  static async::Task<> Renew(Link& link, std::string path, std::shared_ptr<Term> term);

  Link& link_;
  const std::string path_;
  std::string holder_node_;
  std::shared_ptr<Term> term_;
};

}  // namespace shim::nomad
