#pragma once

#include "lib/rpc/message.h"
#include "proxy/csi/keyring.h"
#include "proxy/csi/methods.h"
#include "proxy/csi/options.h"

namespace shim::csi {

// A request as the plugin gets it.
struct Outgoing {
  rpc::Request request;
  bool amended = false;       // These are not the engine's bytes.
  core::Context option_keys;  // What was taken out of it.
  RootAccess root;            // To be set once a publish has succeeded.
  Hidden hidden;
  core::Context secrets;
  std::string volume_id;
};

// Between the bytes on the sockets and what the core decides on. Safe on any thread.
class Translator {
 public:
  explicit Translator(Keyring& keyring) : keyring_(keyring) {}

  // Before the first Encode or Amend.
  void SetDefaults(Options defaults, bool from_swarm = false) {
    defaults_ = std::move(defaults);
    from_swarm_ = from_swarm;
  }

  // From the engine: a changing call. DATA_LOSS if it does not decode, and then `body` is left as
  // it was. INVALID_ARGUMENT for a text that is too long or, except in a create, a wrong option.
  // RESOURCE_EXHAUSTED for too many fields.
  absl::StatusOr<core::Request> Decode(const MethodFacts& method, std::string& body,
                                       const rpc::Metadata& metadata) const;
  // To the plugin. The secrets file may know the volume by `other_names`.
  Outgoing Encode(const core::Request& request,
                  const std::vector<std::string>& other_names = {}) const;
  // From the plugin.
  core::Answer Read(const core::Request& request, const Outgoing& sent,
                    rpc::Response response) const;
  // To the engine.
  static rpc::Response Reply(const core::Request& request, const core::Answer& answer);

  // As core::Plugin has them.
  core::Request AsReceived(const core::Request& create) const;
  static core::NewVolume NewVolumeIn(const core::Request& create, const core::Answer& answer);

  // The same for a call that changes nothing, and so never meets the core.
  absl::StatusOr<Outgoing> Amend(const MethodFacts& method, const rpc::Request& request) const;
  static void Restore(const rpc::Request& original, rpc::Response& response);

  // For the trace of a call that was passed on as it came. `method` may be null.
  struct Outline {
    std::string volume_id;
    std::string error;
  };
  Outline Describe(const MethodFacts* method, const std::string& body,
                   const std::string& error) const;

 private:
  Options defaults_;
  bool from_swarm_ = false;
  Keyring& keyring_;
};

}  // namespace shim::csi
