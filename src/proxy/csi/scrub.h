#pragma once

#include <map>
#include <string>

#include "core/model/request.h"

namespace shim::csi {

inline constexpr size_t kMaxErrorBytes = 2048;

// Values that must reach no file, each with the name that stands in for it.
using Hidden = std::map<std::string, std::string>;

// For when there is too much to look for: the whole error is then left out.
void HideEverything(Hidden& hidden);
// For a value that is in the trace anyway, such as a volume's ID.
void Reveal(const std::string& value, Hidden& hidden);
void HideSecrets(const core::Context& secrets, Hidden& hidden);
void HideMountFlag(const std::string& flag, Hidden& hidden);
// Those values of a context or of parameters that may be tokens, by their length or their key.
void HideTokens(const std::string& field, const core::Context& map, Hidden& hidden);

// A plugin's error with "<secrets.password>" and the like in place of each hidden value, also where
// it is quoted, escaped for a URL or in Base64. A long error is cut.
std::string Scrub(const std::string& error, const Hidden& hidden);

}  // namespace shim::csi
