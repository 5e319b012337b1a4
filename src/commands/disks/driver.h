#pragma once

#include <functional>
#include <memory>

#include "commands/inspect/inventory.h"
#include "engines/swarm/api/session.h"

// The commands that change volumes. Each puts what is wanted into Swarm's store and waits there,
// because only the leader's shim calls the plugin. So it works on any manager, and the work goes on
// if the command ends or the leader changes.
namespace shim::disks {

struct Patience {
  absl::Time deadline;
  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const std::string&)> progress = [](const std::string&) {};
};

absl::Status CheckStoreIsInReach(const api::Shim& shim);

// One plugin in a swarm, as seen from a manager, or on a host without a swarm.
class Driver {
 public:
  // `shim` is that plugin's on the host whose Docker is asked.
  static absl::StatusOr<Driver> Of(const api::Shim& shim);

  const std::string& name() const { return name_; }
  const api::Offers& offers() const { return offers_; }
  swarm_api::Session& session() const { return *session_; }

  // Swarm's record as it is now. An error unless the plugin has created it.
  absl::StatusOr<swarm::Volume> Record(const std::string& engine_id) const;

  // Looks at the store until `look` gives an error, or an empty text. Any other text says what is
  // awaited. Docker's failures count as passing, since it fails while the leader changes.
  using Look = std::function<absl::StatusOr<std::string>(const swarm::Cluster&)>;
  absl::Status Await(const Patience& patience, const Look& look) const;

 private:
  std::string name_;
  api::Offers offers_;
  std::shared_ptr<swarm_api::Session> session_;
};

// What a look awaits after it has tried to change the store. The next look tries again.
std::string AfterWrite(const absl::Status& written);

}  // namespace shim::disks
