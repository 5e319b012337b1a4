#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/method.h"

namespace shim::core {

// A message as it was received. The core only hands it on, so it never holds a secret in the open.
struct Wire {
  virtual ~Wire() = default;
};

// What a create's options ask of the shim, by the names that the user wrote.
struct Provision {
  std::string from_snapshot;
  std::string from_volume;
  std::string import;  // The plugin's ID of a disk that exists.
  bool keep = false;

  bool operator==(const Provision&) const = default;
};

// A call, reduced to what decisions depend on.
//
// It is sent as `wire`'s bytes while it still says what they say. Otherwise it is encoded from
// these fields, and takes its capability, secrets and volume context from `wire`, which may be
// that of another method.
struct Request {
  Method method = Method::kCreate;
  std::string volume_id;  // For CreateSnapshot, the source. Empty for CreateVolume.
  std::string name;       // What a create names; the ID for a delete of a snapshot or group.
  std::string node_id;
  std::string staging_path;
  std::string target_path;
  Access access = Access::kUnknown;
  std::vector<std::string> source_volumes;    // Of a clone or a group snapshot.
  std::vector<std::string> source_snapshots;  // Of a restore, or a group's members on its delete.
  int64_t capacity = 0;                       // The least, for a create or an expand.
  Context parameters;                         // Of a create, or of the shim's own snapshot.
  Provision provision;
  std::string
      wrong_option;  // Why a create has to be refused. The core does it, so that it can tell.
  bool has_publish_context = false;
  // The volume's, if the shim put that into its context. For an import, what the user requires.
  Topology topology;
  Context own_keys;  // What shims have left for each other in its contexts. See places.h.
  std::vector<std::string> secret_names;  // Of an attach. Never their values.

  // Equal for requests that are equal as decoded, secrets and unknown fields included. Printable.
  std::string digest;
  std::shared_ptr<const Wire> wire;

  // Set only by the core.
  std::optional<Context> publish_context;  // Replaces the wire's.
  std::optional<Context> volume_context;   // For an attach that has no wire.
  Context added_context;         // For kCreate: what the engine is to keep with the plugin's own.
  std::string sealed_answer;     // For kValidate: the create's answer, with its context.
  bool clear_read_only = false;  // For kAttach.
  Topology preferred;            // For a kCreate that asks for no topology itself.
  bool block = false;            // For an expand: the volume has no file system.
};

struct NewSnapshot {
  std::string id;
  int64_t size = 0;
  bool ready = false;
};

// With a `wire`, the engine gets the plugin's own bytes, status and metadata. Without, it gets an
// answer encoded from these fields.
struct Answer {
  Code code = Code::kOk;
  std::string message;  // Free of secrets.
  std::shared_ptr<const Wire> wire;

  Context publish_context;  // Of an attach. Kept in memory only.
  NewVolume volume;         // From the plugin, only a create's ID and an expand's capacity.
  // A create's whole answer, encrypted so that only the same request opens it. Where it is set in
  // an answer without a wire, it is what the engine gets.
  std::string sealed;
  bool from_shim = false;  // The plugin did not give it.
  NewSnapshot snapshot;
  bool node_expansion_required = false;
  bool confirmed = false;  // Of a validation.

  bool ok() const { return code == Code::kOk; }
};

Answer Refusal(Code code, std::string message);

// True for the errors after which the plugin may or may not have done the work.
bool IsUncertain(Code code);

// "FAILED_PRECONDITION: the message".
std::string Describe(const Answer& answer);

// The node or path that a call is about; empty if it is about the whole volume.
std::string PlaceOf(const Request& request);

Request DetachRequest(const std::string& volume_id, const std::string& node_id);
Request UnstageRequest(const std::string& volume_id, const std::string& staging_path);
Request UnpublishRequest(const std::string& volume_id, const std::string& target_path);

}  // namespace shim::core
