#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// The command that makes a volume of that record's disk again. `options` has a space in front.
std::string ImportCommand(const std::string& driver, const Volume& record,
                          const std::string& options = "");

// The creates and deletes that a volume's options change: a restore, a clone, an import, and a
// disk that is kept.
class Provisioning {
 public:
  Provisioning(const core::Services& core, Api& api, ViewSource& watcher)
      : core_(core), api_(api), watcher_(watcher) {}

  async::Task<core::Answer> Create(core::Operation& operation, core::Request request);
  // Gives the answer to a delete that must not reach the plugin.
  async::Task<std::optional<core::Answer>> ScreenDelete(core::Request request) const;
  // After the plugin has deleted it. Another volume may get the same ID.
  async::Task<> ForgetDisk(std::string csi_id) const;

 private:
  async::Task<core::Answer> Copy(core::Operation& operation, core::Request request) const;
  async::Task<core::Answer> Import(core::Operation& operation, core::Request request) const;
  async::Task<absl::StatusOr<core::NewVolume>> FindDisk(const core::Request& request) const;
  async::Task<core::Answer> Keep(core::Request request, std::string driver, Volume record,
                                 Disk disk) const;
  core::Answer Refuse(const core::Request& request, const absl::Status& why) const;

  const core::Services core_;
  Api& api_;
  ViewSource& watcher_;
};

}  // namespace shim::swarm
