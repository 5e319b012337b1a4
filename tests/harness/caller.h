#pragma once

#include <future>
#include <iosfwd>
#include <map>

#include "harness/process.h"
#include "lib/rpc/client.h"

namespace shim::harness {

using Code = absl::StatusCode;

// A method goes by its short name, and a message is written in Protobuf's text format.
std::string PathOf(const std::string& method);
std::string EncodeRequest(const std::string& method, const std::string& text);
std::string EncodeResponse(const std::string& method, const std::string& text);
std::string RequestText(const std::string& method, const std::string& bytes);
std::string ResponseText(const std::string& method, const std::string& bytes);
// One entry of a map field, as text.
std::string Entry(const std::string& field, const std::string& key, const std::string& value);

inline constexpr char kWriter[] = "{ mount {} access_mode { mode: SINGLE_NODE_WRITER } } ";

struct Reply {
  Code code = Code::kOk;
  std::string error;
  std::string text;  // The response, on one line.

  bool ok() const { return code == Code::kOk; }
  // The first string with this field name, or in a map under this key.
  std::string Field(const std::string& name) const;
};
std::ostream& operator<<(std::ostream& out, const Reply& reply);

// Plays the engine. Its calls wait for the socket, and are safe on any thread.
class Caller {
 public:
  // Stages and publishes go below `base`, laid out as Swarm does it.
  Caller(const std::string& socket, std::string base)
      : client_(socket, true), base_(std::move(base)) {}

  // A copy that gives up after `limit`, and one that adds `text` to each request.
  Caller Within(absl::Duration limit) const;
  Caller With(const std::string& text) const;

  Reply Call(const std::string& method, const std::string& text = "") const;
  const rpc::Client& client() const { return client_; }

  Reply Create(const std::string& name) const;
  Reply Delete(const std::string& id) const;
  Reply Attach(const std::string& id, const std::string& node = "n1") const;
  Reply Detach(const std::string& id, const std::string& node = "n1") const;
  // Makes the staging folder first, as CSI says an engine must.
  Reply Stage(const std::string& id) const;
  Reply Unstage(const std::string& id) const;
  Reply Publish(const std::string& id, const std::string& user = "") const;
  Reply Unpublish(const std::string& id, const std::string& user = "") const;

  // The ID of a new volume, and of one that is also attached, staged and published.
  std::string NewVolume(const std::string& name) const;
  std::string VolumeInUse(const std::string& name) const;

  std::string StagingPath(const std::string& id) const { return base_ + "/staged/" + id; }
  std::string TargetPath(const std::string& id, const std::string& user = "") const;
  std::string StageText(const std::string& id) const;

 private:
  rpc::Client client_;
  std::string base_;
  absl::Duration limit_ = kPatience;
  std::string extra_;
};

template <typename Work>
auto Meanwhile(Work work) {
  return std::async(std::launch::async, std::move(work));
}

}  // namespace shim::harness
