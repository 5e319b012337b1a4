#pragma once

#include "engines/nomad/api.h"
#include "engines/nomad/api/access.h"
#include "lib/base/status.h"
#include "lib/http/client.h"
#include "lib/http/json.h"

namespace shim::nomad_api {

// An error quotes no more of an answer than this.
inline constexpr size_t kMaxQuotedBytes = 400;

struct Call {
  std::string what;   // For errors: "list nodes".
  std::string right;  // What a token needs for it.
  std::string method = "GET";
  std::string path;
  std::map<std::string, std::string> query;
  std::string body;
  nomad::Block block;
  bool slow = false;
  std::map<std::string, std::string> headers;
};

// The habits that all of Nomad's endpoints share. It blocks, and is safe on any thread.
class Session {
 public:
  explicit Session(Access access);

  // ABORTED stands for a lost compare-and-set, and for nothing else.
  absl::StatusOr<http::Response> Send(const Call& call) const;
  // Null if Nomad answers with the words `missing`. Any other 404 may be a proxy's.
  absl::StatusOr<http::Json> Get(const Call& call, const std::string& missing = "") const;
  // Returns the list's index.
  absl::StatusOr<uint64_t> List(Call call,
                                const std::function<absl::Status(const http::Json&)>& visit) const;

  // What `parse` makes of each item.
  template <typename T, typename Parse>
  absl::StatusOr<std::vector<T>> ListOf(const Call& call, Parse parse) const {
    std::vector<T> items;
    const auto add = [&](const http::Json& object) -> absl::Status {
      ASSIGN_OR_RETURN(T item, parse(object));
      items.push_back(std::move(item));
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(List(call, add).status());
    return items;
  }

  absl::StatusOr<std::unique_ptr<http::Stream>> OpenWebSocket(const Call& call) const;

  void Cancel() const;
  const Access& access() const { return access_; }

 private:
  absl::StatusOr<std::string> Token() const;
  absl::StatusOr<http::Request> RequestFor(const Call& call) const;
  absl::StatusOr<http::Response> Exchange(const Call& call) const;

  const Access access_;
  std::optional<http::Client> client_;
};

}  // namespace shim::nomad_api
