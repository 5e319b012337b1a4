#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "proxy/config/document.h"

namespace shim::config {

// A profile's [plugin] table: how to know the plugin, and how `wrap` runs its image.
struct PluginFacts {
  std::vector<std::string> names;     // From GetPluginInfo, or its program's. "*" ends a prefix.
  std::vector<std::string> images;    // The last parts of its images' names.
  std::vector<std::string> command;   // In place of the image's entrypoint.
  std::string socket_flag;            // Empty if it reads CSI_ENDPOINT.
  std::vector<std::string> args;      // "--flag=value", each added unless the user gives that flag.
  std::vector<std::string> settings;  // "NAME" or "NAME=default", for `docker plugin set`.
  std::vector<std::string> mounts;    // "HOST-PATH:PATH", with ":ro" if read-only; "tmpfs:PATH".
  std::vector<std::string> capabilities;
  std::vector<std::string> devices;  // Paths, or "all".
  std::vector<std::string> notes;    // Sentences that `wrap` prints.
  // "NAME=value": without these the plugin destroys data. Each is set where it is unset or empty.
  std::vector<std::string> environment;
  std::vector<std::string> optional_args;  // Added only if one of the plugin's files has the flag.
  std::vector<std::string> optional_mounts;  // Added only if the host has the path.
  // Its keys, and the items of `omit`, are a variable, a flag, a capability, a device, or a mount's
  // path in the plugin.
  std::map<std::string, std::string> dangers;  // What goes wrong without it.
  std::vector<std::string> omit;               // What the operator does not want added.
};

// The files of plugin-config/, by name.
const std::map<std::string, std::string>& BuiltInFiles();

std::vector<std::string> ProfileNames();
absl::StatusOr<Entry> ReadProfile(const std::string& name);

// The [plugin] table of a built-in profile. It is empty for "" and for "none".
absl::StatusOr<PluginFacts> FactsOf(const std::string& profile);

// The profile for an image, a managed plugin, a program or a CSI name; empty if none fits.
std::string ProfileFor(const std::string& plugin);

absl::Status CheckMount(const std::string& mount);

// Overwrites `facts` with what the document's [plugin] table has, if there is one.
absl::Status ReadPluginFacts(const Entry& document, PluginFacts& facts);

}  // namespace shim::config
