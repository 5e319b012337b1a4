#pragma once

#include <map>
#include <string>

#include "wrap/recipe.h"

namespace shim::wrap {

// A managed plugin, ready to be written.
struct Plugin {
  Json config;
  tar::Tree rootfs;          // Its own kShimFolder is left out.
  Inventory inventory;       // Of its source.
  bool keeps_files = false;  // `rootfs` is the folder of the plugin that it replaces.
  std::map<std::string, std::string> shim_files;  // With any of these comes the shim itself.
  KeptSettings settings;

  // config.json and rootfs/.
  tar::Tree Files(Progress& progress) const;
};

Plugin Wrapped(const Source& source, const Recipe& recipe, const OperatorSettings& settings);

// `node_name` stands in where the plugin's command had left the node's name to the shim.
Plugin Unwrapped(const Source& source, const Recipe& recipe, std::string node_name);

}  // namespace shim::wrap
