#pragma once

#include "proxy/csi/fields.h"
#include "proxy/csi/options.h"
#include "proxy/csi/scrub.h"

// What the shim adds to a request, takes from it, and keeps quiet about.
namespace shim::csi {

core::Context OptionKeysIn(const Message& message);
core::Context OwnKeysIn(const Message& message);

// These return whether they changed anything.
bool RemoveOptionKeys(Message& message);
bool RemoveOwnKeys(Message& message);
// The volume's own options beat what the engine sent, which beats the defaults.
bool ApplyMountOptions(const Options& own, const Options& defaults, Message& message);
// Swarm sends an empty size and topology where the user gave none, no access mode for `--scope
// multi` with sharing "none", and never asks for a read-only publish.
bool MendSwarmRequest(Message& message);
bool AddMissingSecrets(const core::Context& secrets, Message& message);

RootAccess RootAccessFor(const Options& own, const Options& defaults, const Message& publish);

Hidden HiddenIn(const Message& message);

}  // namespace shim::csi
