#pragma once

#include "core/ledger/ledger.h"

namespace shim::core {

// Puts an engine's time stamps on the shim's own time, which does not follow when a clock is set.
class Stamps {
 public:
  explicit Stamps(const Ledger& ledger) : ledger_(ledger) {}

  // By this host's clock as it is now, and never in the future.
  absl::Time Convert(absl::Time stamp) const {
    return std::min(stamp + (ledger_.Now() - ledger_.WallClock()), ledger_.Now());
  }
  std::optional<absl::Time> Convert(const std::optional<absl::Time>& stamp) const {
    return stamp ? std::optional(Convert(*stamp)) : std::nullopt;
  }

  // For what is waited for. It keeps the time that it got when it was first seen, so it grows older
  // whatever any host's clock does.
  absl::Time Keep(const std::string& key, absl::Time stamp) {
    const auto known = last_.find(key);
    return next_[key] = known == last_.end() ? Convert(stamp) : known->second;
  }
  // After each poll. It forgets all that was not kept since the last.
  void EndPoll() { last_ = std::exchange(next_, {}); }

  // What the last poll has kept.
  std::optional<absl::Time> Find(const std::string& key) const {
    const auto known = last_.find(key);
    return known == last_.end() ? std::nullopt : std::optional(known->second);
  }

 private:
  const Ledger& ledger_;
  std::map<std::string, absl::Time> last_;
  std::map<std::string, absl::Time> next_;
};

}  // namespace shim::core
