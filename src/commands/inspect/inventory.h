#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <vector>

#include "commands/reach/folder.h"

// What the shims know. Every command starts with it.
namespace shim::inspect {

struct ShimReport {
  std::optional<admin::Client> client;  // Empty if the report was read from the ledger.
  api::Report report;
  std::shared_ptr<const reach::Folder> folder;

  const api::Shim& shim() const { return report.shims(0); }
};

// One plugin. Its controllers and its node services may each have a shim.
struct Plugin {
  std::vector<ShimReport> sources;  // The one with the best view of the cluster comes first.
  api::Report report;               // Theirs, joined.

  const api::Shim& shim() const { return report.shims(0); }
  const std::string& label() const { return shim().plugin(); }
  // False where the shim applies no engine's rules, and is the plugin's only caller.
  bool HasEngine() const { return shim().engine() != "none"; }
  // Unset where no shim here can tell.
  std::optional<bool> Attaches() const;
  // "claimed" in place of "attached", if the plugin has no attach.
  std::string WordFor(const std::string& state) const;
  // By its name, its CSI ID, or the engine's ID in full or as the engine shortens it.
  const api::Node* FindNode(const std::string& name) const;
  // Empty if all of its shims are on other hosts.
  std::string NodeHere() const;
  // The name of a node that has the volume and is down, or empty.
  std::string DownNodeOf(const api::Volume& volume) const;
  bool RunsController(const api::Node& node) const;
  // With those that are not created yet.
  std::vector<const api::Volume*> AllVolumes() const;
  // Where a shim sees the cluster, if none here ever does: "192.0.2.1", or "a host that...".
  std::string HostToAsk() const;
};

// Whether a Swarm manager's shim first asks the other nodes.
enum class Scope { kThisHost, kEveryNode };

// Asks the shims that run, and reads the ledgers of those that do not.
absl::StatusOr<std::vector<Plugin>> TakeInventory(const reach::Folders& folders,
                                                  Scope scope = Scope::kThisHost);
// For a command that waits: gives the inventory as it is now.
using TakeStock = std::function<absl::StatusOr<std::vector<Plugin>>()>;

// Joins the reports of one plugin's shims.
Plugin Join(std::vector<ShimReport> sources);

bool IsCalled(const api::Volume& volume, const std::string& name);
// The name that the operator knows.
const std::string& NameOf(const api::Volume& volume);
// For a table. Under Nomad, each of its IDs, with the namespace unless that is the default.
std::string AllNamesOf(const api::Volume& volume);

struct Found {
  const Plugin* plugin = nullptr;
  const api::Volume* volume = nullptr;
};
// An error that names the nearest volume, or the several that have this name.
absl::StatusOr<Found> FindVolume(const std::vector<Plugin>& plugins, const std::string& name);

// "csi-shim VERB OPERAND", fit to be pasted into a shell.
std::string CommandFor(const std::string& verb, const std::string& operand);

}  // namespace shim::inspect
