#pragma once

#include <absl/time/time.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/model/mode.h"

namespace shim::core {

// How far calls are kept apart, beyond one at a time for a volume.
enum class Order {
  kNode,        // Attaches and detaches for one node run one at a time.
  kController,  // All calls to the controller service do.
  kPlugin,      // All changing calls do.
};

// Each kind of thing that the shim does unasked.
struct Repairs {
  Mode unstage = Mode::kOn;
  Mode detach = Mode::kOn;
  Mode attach = Mode::kOn;
  Mode holders = Mode::kOn;
  Mode wake = Mode::kOn;
  Mode replace = Mode::kOn;
  Mode guard = Mode::kOn;
  Mode query = Mode::kOn;
  Mode placement = Mode::kOn;
};

// Each is the setting repair-NAME.
struct RepairSetting {
  const char* name;
  Mode Repairs::*mode;
  const char* help;
  const char* loss = "";  // Where more than the repair is lost without it.
};

constexpr auto kRepairSettings = std::to_array<RepairSetting>({
    {"unstage", &Repairs::unstage, "Unstage what the engine leaves staged"},
    {"detach", &Repairs::detach, "Detach what the engine leaves attached"},
    {"attach", &Repairs::attach, "Make up for an attach that Swarm skipped"},
    {"holders", &Repairs::holders, "Reserve volumes for the tasks that Swarm reserves none for"},
    {"wake", &Repairs::wake, "Make the engine look at its volumes again"},
    {"replace", &Repairs::replace,
     "Replace the engine's record of a volume when the engine cannot use or free it"},
    {"guard", &Repairs::guard, "Refuse a call that would take a volume from its user",
     ", so a volume can be taken from its user, or get a second writer"},
    {"query", &Repairs::query, "Create a service that asks another node's shim what it knows",
     ", so a mount waits if its grant or its node's topology has to come by a query"},
    {"placement", &Repairs::placement,
     "Constrain a service for a moment, so that its task moves to a node that reaches its volume"},
});

// What the plugin has to confirm of a disk that is imported.
enum class ImportCheck { kAsAsked, kSingleNode, kNothing };

// What a plugin offers, and must not be asked for.
struct HiddenCapabilities {
  bool snapshots = false;
  bool clones = false;
  bool resize = false;
};

struct Policy {
  Order order = Order::kNode;
  int max_in_flight = 0;  // No cap if 0.
  int queue_limit = 4096;
  absl::Duration call_timeout = absl::Minutes(10);
  // After this, an engine that makes one call at a time is told to try again. Never, if unset.
  std::optional<absl::Duration> defer_after = absl::Milliseconds(500);
  // How long a call whose outcome was lost is taken to be able to land.
  absl::Duration settle_time = absl::Minutes(1);
  // How long a stage that nobody waits for is kept for the engine's retry.
  absl::Duration abandon_time = absl::Seconds(10);
  // See failover/prospect.h.
  std::optional<absl::Duration> failover_after = absl::Seconds(30);
  bool detach_fences = false;
  bool has_fence_service = false;
  // A node that has been down this long is taken to write no more. Never, unless it is set.
  std::optional<absl::Duration> node_gone_after;
  // Nomad's own detach from a node that is not ready waits until that node is back or gone.
  bool hold_down_node_detach = true;
  // For a plugin that reports a topology which its storage does not have.
  bool ignore_topology = false;
  bool trust_volume_condition = true;
  std::optional<absl::Duration> mount_check_interval = absl::Seconds(15);

  bool detach_not_found_ok = false;
  int max_name_length = 0;                // No limit if 0.
  std::optional<bool> idempotent_create;  // Unset where nobody has checked.
  HiddenCapabilities hidden;
  std::vector<std::string> place_options;     // Of a volume: they choose where its files lie.
  std::vector<std::string> snapshot_options;  // Of a volume: its snapshots need them too.
  // Without this on its command line, the plugin's restores lose owners and modes. `serve` clears
  // it if the plugin has it.
  std::string restore_owners_flag;
  bool snapshots_copy_files = false;
  bool size_is_nominal = false;
  ImportCheck confirm_imports = ImportCheck::kAsAsked;
  bool names_are_shared = false;
  Repairs repairs;
};

}  // namespace shim::core
