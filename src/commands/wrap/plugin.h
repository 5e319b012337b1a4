#pragma once

#include <map>
#include <string>

#include "commands/wrap/recipe.h"

namespace shim::wrap {

// A managed plugin, ready to be written.
struct Plugin {
  Json config;
  tar::Tree rootfs;
  bool keeps_shim = false;   // Else the kShimFolder of `rootfs` is left out.
  Contents contents;         // Of its source.
  bool keeps_files = false;  // `rootfs` is the folder of the plugin that it replaces.
  std::map<std::string, std::string> shim_files;  // With any of these comes the shim itself.
  KeptSettings settings;

  // config.json and rootfs/.
  tar::Tree Files(Progress& progress) const;
};

// It takes over the settings and the socket's name of the plugin that it replaces, if any.
Plugin Wrapped(const Source& source, const Recipe& recipe, const Source* replaced = nullptr);

// Whether `installed` is that wrapped plugin already, with this very program as its shim.
bool IsInstalled(const Plugin& plugin, const Source& installed);

// `node_name` stands in where the plugin's command had left the node's name to the shim.
Plugin Unwrapped(const Source& source, const Recipe& recipe, std::string node_name);

}  // namespace shim::wrap
