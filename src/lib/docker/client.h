#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "lib/http/client.h"
#include "lib/http/json.h"

namespace shim::docker {

// Where the docker command would connect: `host` if it is not empty, else DOCKER_HOST, else its
// current context, else /var/run/docker.sock. TLS is as the context says, or else as
// DOCKER_TLS_VERIFY, DOCKER_TLS and DOCKER_CERT_PATH do.
absl::StatusOr<http::Endpoint> FindEndpoint(const std::string& host,
                                            const std::map<std::string, std::string>& environment);

// The value of a `filters` parameter, not yet escaped: Filters({{"label", "a=b"}}).
std::string Filters(const std::multimap<std::string, std::string>& filters);
// The same as a whole query, to follow a path.
std::string Where(const std::multimap<std::string, std::string>& filters);

// Docker's API, for any number of threads. Targets have no version in front: "/tasks".
class Client {
 public:
  explicit Client(http::Endpoint endpoint)
      : shared_(new Shared{http::Client(std::move(endpoint))}) {}

  // A client that speaks only the daemon's newest version, for reading a spec and posting it back.
  // At an older version, dockerd drops the spec's newer fields. Make one for each update, because
  // the daemon may be upgraded. Cancel() on either client cancels both.
  absl::StatusOr<Client> AtOwnVersion() const;

  // A reply that is not 2xx is an error with dockerd's message and the code of http::CodeOf:
  // NOT_FOUND for 404, ALREADY_EXISTS for 409, UNAVAILABLE for 503 (as from a worker).
  absl::StatusOr<http::Response> Send(http::Request request) const;

  // For a pull, push or import, whose failure after the first byte is one of the reply's lines.
  absl::Status Transfer(http::Request request) const;

  // These give the reply's JSON, or null for an empty one. A null `body` sends none.
  absl::StatusOr<http::Json> Get(const std::string& target,
                                 absl::Duration timeout = kTimeout) const;
  absl::StatusOr<http::Json> Post(const std::string& target, const http::Json& body = {},
                                  absl::Duration timeout = kTimeout) const;
  absl::Status Delete(const std::string& target, absl::Duration timeout = kTimeout) const;
  // OK if it is gone already.
  absl::Status Remove(const std::string& target) const;

  // Gets a list and visits its elements, as http::VisitList does.
  absl::StatusOr<http::Json> List(const std::string& target, const std::string& key,
                                  const std::function<void(const http::Json&)>& visit,
                                  absl::Duration timeout = kTimeout) const;

  // The last entries that a service's tasks have printed. They must have a terminal.
  absl::StatusOr<std::string> ServiceLog(const std::string& service_id, int entries,
                                         absl::Duration timeout = kTimeout) const;

  // A container's standard input, and its output and errors as one. It must have no terminal.
  absl::StatusOr<std::unique_ptr<http::Stream>> Attach(const std::string& container_id) const;

  void Cancel() const { shared_->http.Cancel(); }
  const http::Endpoint& endpoint() const { return shared_->http.endpoint(); }

  static constexpr absl::Duration kTimeout = absl::Seconds(10);

 private:
  // Docker 25 to 29 all speak this version. With others, their first refusal names theirs.
  static constexpr char kPreferredVersion[] = "1.44";

  struct Shared {
    http::Client http;
    std::mutex mutex;
    std::string version = kPreferredVersion;
  };

  std::shared_ptr<Shared> shared_;
  std::string fixed_version_;  // Set by AtOwnVersion.
};

}  // namespace shim::docker
