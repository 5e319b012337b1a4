#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/text.h"

namespace shim::http {

// The files are PEM, and are read again when they change.
struct Tls {
  std::string ca_file;  // With neither this nor `ca_folder`, the system's authorities are trusted.
  std::string ca_folder;
  std::string certificate_file;
  std::string key_file;
  std::string server_name;  // The name that the certificate must have, if not the host's.
  bool verify = true;
};

// A unix socket, a command, or else a host and a port.
struct Endpoint {
  std::string socket_path;
  std::string host;
  int port = 0;
  std::optional<Tls> tls;
  std::string path_prefix;  // In front of every target.
  // It is run for each connection, which is its input and output. `host` is then only a name.
  std::vector<std::string> command;

  std::string Authority() const;
  std::string ToString() const;
};

// unix:///PATH, http://HOST[:PORT][/PREFIX] or https://…; the last gets `tls` with its defaults.
absl::StatusOr<Endpoint> ParseEndpoint(const std::string& url);

// A whole http or https URL. Only `endpoint` is fit to be shown, as the rest may hold a secret.
struct Url {
  Endpoint endpoint;
  std::string target;       // The path and the query.
  std::string credentials;  // "USER:PASSWORD", decoded.

  // The words of its query and credentials, and those of its path that are as long as a token.
  std::vector<std::string> PossibleSecrets() const;
};
// An error does not quote it.
absl::StatusOr<Url> ParseUrl(const std::string& url);

using base::Escape;

// "?a=1&b=2", escaped; empty if there are no parameters.
std::string Query(const std::map<std::string, std::string>& parameters);

}  // namespace shim::http
