#pragma once

#include <optional>
#include <string>

// `request` is a request's canonical bytes, secrets included.
namespace shim::csi {

// SHA-256 in hexadecimal.
std::string Digest(const std::string& method, const std::string& request);

// Encrypts an answer so that only the same request opens it. The digest is of no help in that.
std::string Seal(const std::string& request, const std::string& answer);
std::optional<std::string> Unseal(const std::string& request, const std::string& sealed);

}  // namespace shim::csi
