#pragma once

#include <string>
#include <vector>

namespace shim::admin {

// Whether a shim has ever run there. It may have left only a ledger or only a trace.
bool IsStateDir(const std::string& folder);

// The state folders on this host, of shims that run and of those that have stopped. It looks in
// the usual places, and wherever the open files of dockerd, nomad and csi-shim point. `root` is put
// in front of every path, and is empty except in tests.
std::vector<std::string> Discover(const std::string& root, const std::string& home);

// The plugin's name, as far as the place of its state folder tells it.
std::string PluginOf(const std::string& state_dir);

}  // namespace shim::admin
