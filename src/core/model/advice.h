#pragma once

#include <string>

namespace shim::core {

// The remedies that `doctor` gives in an engine's own terms. An empty one gets general words.
struct Advice {
  std::string never_called;  // The engine has not called the shim.
  std::string node_without_plugin;
  std::string no_controller;
  std::string no_propagation;  // The plugin's mounts do not reach the host.
  std::string plugin_log;      // Where the plugin's output goes.
  // The engine calls whichever controller node it likes, even one that lacks the plugin.
  bool controllers_need_plugin = false;
};

}  // namespace shim::core
