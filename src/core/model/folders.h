#pragma once

#include "core/model/method.h"

// Where a volume lies on a share, for a plugin that lets an option choose that.
namespace shim::core {

// Volumes' options and contexts, by the names that they were created with, which may repeat.
using NamedOptions = std::multimap<std::string, Context>;

// The value of that option, whose key may be in any case, or else the volume's name.
std::string FolderOf(const std::string& name, const Context& options, const std::string& option);
// Whether they are the same, or one is inside the other. An SMB share does not tell cases apart.
bool FoldersOverlap(const std::string& one, const std::string& other);

}  // namespace shim::core
