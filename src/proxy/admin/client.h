#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <vector>

#include "lib/rpc/message.h"
#include "proxy/admin/messages.h"

namespace shim::admin {

// A connection to one running shim. Its calls block.
class Client {
 public:
  using Transport = std::function<rpc::Response(const rpc::Request&)>;

  // `host_name` is what the shim calls its node if its engine does not say.
  Client(std::string path, std::string host_name, Transport transport);

  // One for each shim that listens in that folder. An error if this user may not ask.
  static absl::StatusOr<std::vector<Client>> AllIn(const std::string& state_dir);

  // The program says this once, at its start. Until then, every shim passes CheckVersion.
  static void SetOwnVersion(std::string version);
  // An error if that shim has another version, as during an upgrade. It can still be asked, and its
  // reports then have this as a notice.
  static absl::Status CheckVersion(const api::Shim& shim);

  // `volume_id` narrows it to one volume, with its mounts. A `survey` adds what the other nodes'
  // shims know, if this one can ask them. That takes seconds.
  absl::StatusOr<api::Report> Describe(const std::string& volume_id = "",
                                       bool survey = false) const;
  absl::StatusOr<api::Findings> Examine() const;
  absl::StatusOr<api::Released> Release(const api::ReleaseRequest& request) const;

  const std::string& path() const { return path_; }
  const Transport& transport() const { return transport_; }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Ask(const char* method, const std::string& body,
                             absl::Duration timeout) const;

  std::string path_;
  std::string host_name_;
  Transport transport_;
};

// Where a file that the shim on this socket names by an absolute path is, as seen from here.
std::string PathOfFile(const std::string& socket, const std::string& path);

}  // namespace shim::admin
