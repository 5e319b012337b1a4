#pragma once

#include <string>

#include "commands/wrap/plugin.h"
#include "commands/wrap/plugin_data.h"
#include "lib/os/descriptor.h"

namespace shim::wrap {

// Puts another plugin in the place of an installed one: by an upgrade if that can do it, and else
// by removing and creating. Both delete the old root file system, so all that the new plugin needs
// is first saved in a folder beside Docker's plugins, with a journal. The old plugin is kept there
// until the new one has started.
class Swap {
 public:
  // Takes the plugin's lock. If a swap was cut short, the plugin is made whole, but not enabled.
  static absl::StatusOr<Swap> Open(const docker::Client& docker, const Host& host,
                                   const std::string& name, const Console& console);
  static bool IsUnfinished(const Host& host, const std::string& name);
  Swap(Swap&&) = default;
  ~Swap();

  // Whether an earlier swap was left unfinished.
  bool resumed() const { return resumed_; }
  // Whether the plugin has a new ID, which Swarm learns only when dockerd restarts.
  bool recreated() const { return recreated_; }

  // Refuses while a volume is published on this node. `old` is Docker's description.
  absl::Status Exchange(const Json& old, const Source& installed, const Plugin& next);

  // Enables the new plugin if the old one was enabled, and tells whether it did. If the new one
  // does not start, the old one is put back, and the error says so.
  absl::StatusOr<bool> Enable();
  // After that, one of these ends the swap. The second adds its outcome to `failure`.
  void Commit() const;
  absl::Status RollBack(const absl::Status& failure);
  // Whether the old plugin is still kept.
  bool CanRollBack() const;
  // Enable, and then Commit.
  absl::StatusOr<bool> Finish();

 private:
  Swap(const docker::Client& docker, Host host, std::string name, const Console& console);

  std::string HomeOf(const std::string& id) const { return host_.plugins + "/" + id; }
  absl::Status Note(const Json& changes);
  absl::Status Resume();
  absl::Status Stop(const Json& plugin) const;
  absl::Status Save(const Json& old, const Source& installed, Plugin next);
  absl::Status SaveArchive(const Plugin& plugin) const;
  absl::Status SetDataAside(const std::string& id) const;
  absl::Status Install();
  absl::Status KeepPrevious(const std::string& id) const;
  absl::Status Upgrade(const Json& plugin) const;
  absl::Status Recreate(const Json& plugin);
  // Gives the plugin the propagated mount and the data that were set aside.
  absl::Status PutBackData() const;
  absl::Status Start() const;
  absl::Status Restore();
  absl::Status NoteNewData(const Json& plugin);
  tar::Tree PreviousFiles(const std::string& id) const;
  absl::Status Unfinished(const absl::Status& status) const;

  const docker::Client& docker_;
  Host host_;
  std::string name_;
  const Console& console_;
  std::string folder_;
  os::Descriptor lock_;
  Json journal_;
  bool resumed_ = false;
  bool recreated_ = false;
};

}  // namespace shim::wrap
