#pragma once

#include "engines/swarm/api.h"
#include "lib/http/json.h"

// The objects that the shim makes in a swarm. Each is labelled with its role, the plugin that it is
// for and its format, and its name follows from what it is for, so that it cannot be made twice.
namespace shim::swarm_api {

inline constexpr char kRoleLabel[] = "csi-shim.role";
inline constexpr char kDriverLabel[] = "csi-shim.driver";
inline constexpr char kFormatLabel[] = "csi-shim.format";
inline constexpr char kVolumeLabel[] = "csi-shim.volume";
inline constexpr char kNodeLabel[] = "csi-shim.node";
inline constexpr char kWriterLabel[] = "csi-shim.writer";
inline constexpr char kSharingLabel[] = "csi-shim.sharing";
inline constexpr char kScopeLabel[] = "csi-shim.scope";
inline constexpr char kAnswerLabel[] = "csi-shim.answer";
inline constexpr char kSurveyLabel[] = "csi-shim.survey";
inline constexpr char kRequestsLabel[] = "csi-shim.requests";
inline constexpr char kEntryLabel[] = "csi-shim.entry";
// On a node that a rollout has not given back yet. The number is its format.
inline constexpr char kRolloutLabel[] = "csi-shim.rollout.1";
// On a node that the shim has paused for a moment. The number is its format.
inline constexpr char kPausedLabel[] = "csi-shim.paused.1";
// On a cluster volume that was made for a named one. The number is its format.
inline constexpr char kNamedLabel[] = "csi-shim.named.1";
// On a record that the shim made in place of another. The number is its format.
inline constexpr char kReplacementLabel[] = "csi-shim.replacement.1";
inline constexpr char kFormat[] = "1";
inline constexpr char kNamedHolderRole[] = "named-holder";

// Swarm tries to pull before it uses a local image. No registry can answer on this port.
inline constexpr char kOwnImage[] = "localhost:0/csi-shim-holder:1";
inline constexpr char kAnswerFile[] = "answer";  // In the root folder of a query's container.

// Stands in a name for a text that is too long, or has the wrong characters.
std::string Mark(const std::string& text);
http::Json Labels(const std::string& driver, const std::string& role);
// A service with one task of the shim's own on one node. It has no privileges.
http::Json TaskSpec(const std::string& name, const std::string& driver, const std::string& role,
                    const std::string& node_id);
http::Json QuerySpec(const std::string& driver, const swarm::Query& query);
http::Json HolderSpec(const std::string& driver, const swarm::Holder& holder,
                      const std::string& volume_name);
http::Json HolderSpec(const std::string& driver, const swarm::NamedHolder& holder);
// Its secrets go by their IDs.
http::Json RecordSpec(const std::string& driver, const swarm::NewRecord& record);
http::Json NudgeSpec(const std::string& driver);
http::Json SentinelSpec(const std::string& driver, const swarm::SecretIds& secrets);

// `volume` is as Docker gives it.
http::Json SavedSpec(const std::string& driver, const http::Json& volume);
http::Json RestoredSpec(const http::Json& volume);

}  // namespace shim::swarm_api
