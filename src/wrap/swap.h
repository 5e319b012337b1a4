#pragma once

#include <string>

#include "os/descriptor.h"
#include "wrap/plugin.h"
#include "wrap/plugin_data.h"

namespace shim::wrap {

// Puts another plugin in the place of an installed one. Docker can only remove and create, so all
// that the new one needs is first saved in a folder beside Docker's plugins: its files, the
// operator's settings, the propagated mount with the shim's ledger, and the old root file system.
class Swap {
 public:
  // Takes the plugin's lock, and completes a swap that was cut short after the removal.
  static absl::StatusOr<Swap> Open(const docker::Client& docker, const Host& host,
                                   const std::string& name, const Console& console);
  Swap(Swap&&) = default;
  ~Swap();

  // Whether an earlier swap was left unfinished.
  bool resumed() const { return resumed_; }

  // Refuses while a volume is published on this node. `old` is Docker's description.
  absl::Status Exchange(const Json& old, const Source& installed, const Plugin& next);

  // Enables the new plugin if the old one was enabled, and tells whether it did.
  absl::StatusOr<bool> Finish();

 private:
  Swap(const docker::Client& docker, Host host, std::string name, const Console& console);

  absl::Status Resume();
  absl::Status CheckUnused(const std::string& id) const;
  absl::Status Save(const std::string& id, const Source& installed, Plugin next);
  absl::Status Install() const;
  // Gives the plugin with this ID the propagated mount and the data that were set aside.
  absl::Status PutBackData(const std::string& id) const;
  absl::Status Unfinished(const absl::Status& status) const;

  const docker::Client& docker_;
  Host host_;
  std::string name_;
  const Console& console_;
  std::string folder_;
  os::Descriptor lock_;
  Json journal_;
  bool resumed_ = false;
};

}  // namespace shim::wrap
