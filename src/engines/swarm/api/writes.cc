// The calls of a Session that change something.
#include <absl/strings/match.h>
#include <sys/stat.h>

#include "core/model/driver_call.h"
#include "engines/swarm/api/answers.h"
#include "engines/swarm/api/entries.h"
#include "engines/swarm/api/session.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/api/steering.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/docker/own_image.h"

namespace shim::swarm_api {
namespace {

// Raised whenever the program in the image gets a new job, so that nodes import it again.
constexpr char kImageFormat[] = "4";
constexpr absl::Duration kStartTimeout = absl::Minutes(1);

}  // namespace

absl::Status Session::Kill(const std::string& container_id) const {
  return docker_.Post("/containers/" + http::Escape(container_id) + "/kill").status();
}

absl::StatusOr<bool> Session::StartAgain(const std::string& container_id,
                                         const std::string& words) const {
  const std::string target = "/containers/" + http::Escape(container_id);
  ASSIGN_OR_RETURN(const http::Json container, docker_.Get(target + "/json"));
  const std::string policy = http::Text(container, {"HostConfig", "RestartPolicy", "Name"});
  if (policy.empty() || policy == "no" || http::Flag(container, {"State", "Running"}) ||
      !absl::StrContains(http::Text(container, {"State", "Error"}), words)) {
    return false;
  }
  RETURN_IF_ERROR(docker_.Post(target + "/start", {}, kStartTimeout).status());
  return true;
}

absl::Status Session::ProvideImage() const {
  const absl::StatusOr<http::Json> present =
      docker_.Get(absl::StrCat("/images/", kOwnImage, "/json"));
  if (!present.ok() && !absl::IsNotFound(present.status())) return present.status();
  if (present.ok() && http::Text(*present, {"Config", "Labels", kFormatLabel}) == kImageFormat)
    return absl::OkStatus();
  return docker::ImportOwnImage(docker_, kOwnImage,
                                {{kRoleLabel, "holder"}, {kFormatLabel, kImageFormat}});
}

absl::Status Session::AnswerInContainer(const std::string& container_id,
                                        const swarm::NodeAnswer& answer) const {
  const tar::Tree file = [text = EncodeAnswer(answer) + "\n"](const tar::Visitor& visit) {
    return visit({.path = kAnswerFile, .mode = S_IFREG | 0644, .size = std::ssize(text)},
                 tar::TextSource(text));
  };
  return docker_
      .Send({.method = "PUT",
             .target = "/containers/" + http::Escape(container_id) + "/archive?path=%2F",
             .headers = {{"Content-Type", "application/x-tar"}},
             .upload = [&file](const http::Sink& sink) { return tar::WriteArchive(file, sink); }})
      .status();
}

absl::Status Session::TouchNode(const std::string& id) const {
  const std::string target = "/nodes/" + http::Escape(id);
  ASSIGN_OR_RETURN(const http::Json node, docker_.Get(target));
  const int64_t version = http::Number(node, {"Version", "Index"});
  return docker_.Post(absl::StrCat(target, "/update?version=", version), http::At(node, {"Spec"}))
      .status();
}

absl::Status Session::PauseNode(const swarm::Node& node, bool paused) const {
  const std::string target = "/nodes/" + http::Escape(node.id);
  ASSIGN_OR_RETURN(const http::Json whole, docker_.Get(target));
  http::Json spec = http::At(whole, {"Spec"});
  if (!spec.is_object()) return absl::DataLossError("Docker's record of the node is not whole");
  http::Json labels = http::At(spec, {"Labels"});
  if (!labels.is_object()) labels = http::Json::object();
  labels.erase(kPausedLabel);
  if (paused) labels[kPausedLabel] = "";
  spec["Labels"] = labels;
  // The operator may have drained it meanwhile.
  if (http::Text(spec, {"Availability"}) != "drain")
    spec["Availability"] = paused ? "pause" : "active";
  return docker_.Post(absl::StrCat(target, "/update?version=", node.version), spec).status();
}

absl::StatusOr<http::Json> Session::ReadWhole(const swarm::Service& service) const {
  ASSIGN_OR_RETURN(http::Json whole, docker_.Get("/services/" + http::Escape(service.id)));
  if (http::At(whole, {"Spec", "TaskTemplate"}).is_object()) return whole;
  return absl::DataLossError("Docker's record of the service is not whole");
}

absl::Status Session::UpdateService(const swarm::Service& service, const http::Json& spec) const {
  // At an earlier version of the API, dockerd drops the fields that this did not have.
  ASSIGN_OR_RETURN(const docker::Client docker, docker_.AtOwnVersion());
  const std::string target = "/services/" + http::Escape(service.id);
  return docker.Post(absl::StrCat(target, "/update?version=", service.version), spec).status();
}

absl::StatusOr<http::Json> Session::LoadPreviousSpec(const std::string& name) const {
  const absl::StatusOr<http::Json> config = docker_.Get("/configs/" + http::Escape(name));
  if (absl::IsNotFound(config.status())) return http::Json();
  RETURN_IF_ERROR(config.status());
  return SpecIn(*config);
}

absl::Status Session::Steer(const swarm::Service& service,
                            const std::set<std::string>& avoided) const {
  ASSIGN_OR_RETURN(const http::Json whole, ReadWhole(service));
  const auto load = std::bind_front(&Session::LoadPreviousSpec, this);
  if (avoided.empty()) {
    ASSIGN_OR_RETURN(const http::Json spec, UnsteeredSpec(whole, load));
    return UpdateService(service, spec);
  }
  ASSIGN_OR_RETURN(const Steering steering, Steered(whole, driver_, avoided, load));
  if (!steering.config.is_null()) {
    const absl::Status kept = docker_.Post("/configs/create", steering.config).status();
    if (!absl::IsAlreadyExists(kept)) RETURN_IF_ERROR(kept);
  }
  return UpdateService(service, steering.spec);
}

absl::Status Session::SetAvailability(const swarm::Volume& volume,
                                      swarm::Availability availability) const {
  constexpr std::array kWords = {"active", "pause", "drain"};
  const http::Json body = {
      {"Spec", {{"Availability", kWords.at(static_cast<size_t>(availability))}}}};
  return docker_
      .Send({.method = "PUT",
             .target = "/volumes/" + http::Escape(volume.id) +
                       "?version=" + std::to_string(volume.version),
             .headers = {{"Content-Type", "application/json"}},
             .body = http::Dump(body)})
      .status();
}

absl::Status Session::Save(const std::string& volume_id) const {
  ASSIGN_OR_RETURN(const http::Json volume, docker_.Get("/volumes/" + http::Escape(volume_id)));
  const http::Json config = SavedSpec(driver_, volume);
  ASSIGN_OR_RETURN(const std::optional<swarm::Saved> saved, ReadSaved({{"Spec", config}}, driver_));
  if (!saved || !saved->readable || saved->volume_id != volume_id) {
    return absl::DataLossError("Docker's record of it is not whole");
  }
  RETURN_IF_ERROR(CheckSecrets(volume));
  return docker_.Post("/configs/create", config).status();
}

absl::Status Session::CheckSecrets(const http::Json& volume) const {
  for (const http::Json& secret : http::Items(volume, {"ClusterVolume", "Spec", "Secrets"})) {
    const std::string id = http::Text(secret, {"Secret"});
    const absl::Status status = docker_.Get("/secrets/" + http::Escape(id)).status();
    if (!status.ok())
      return base::Within("it could not be created again without its secret", status);
  }
  return absl::OkStatus();
}

absl::Status Session::CheckRestorable(const swarm::Saved& saved) const {
  RETURN_IF_ERROR(docker_.Get("/configs/" + http::Escape(saved.config_id)).status());
  ASSIGN_OR_RETURN(const http::Json volume, http::ParseJson(saved.whole));
  return CheckSecrets(volume);
}

absl::Status Session::Restore(const swarm::Saved& saved) const {
  ASSIGN_OR_RETURN(const http::Json volume, http::ParseJson(saved.whole));
  return docker_.Post("/volumes/create", RestoredSpec(volume)).status();
}

// Swarm looks a volume's secrets up only by their IDs.
absl::Status Session::CreateRecord(swarm::NewRecord record) const {
  for (auto& [key, source] : record.spec.secrets) {
    const absl::StatusOr<http::Json> secret = docker_.Get("/secrets/" + http::Escape(source));
    // The message leaves the name out, in case the secret itself was given in its place.
    if (absl::IsNotFound(secret.status())) {
      return absl::NotFoundError(core::kSecretOption + key +
                                 " names no secret of the swarm: see docker secret ls");
    }
    RETURN_IF_ERROR(secret.status());
    source = http::Text(*secret, {"ID"});
  }
  return docker_.Post("/volumes/create", RecordSpec(driver_, record)).status();
}

absl::Status Session::Store(const swarm::OwnObject& object) const {
  if (host_) return host_->Store(object);
  const auto post = [this](const char* kind, const http::Json& spec, const std::string& id = "",
                           int64_t version = 0) {
    const std::string action =
        id.empty() ? "create" : absl::StrCat(http::Escape(id), "/update?version=", version);
    return docker_.Post(kind + action, spec).status();
  };
  if (const auto* one = std::get_if<swarm::NewHolder>(&object))
    return post("/services/", HolderSpec(driver_, one->holder, one->volume_name));
  if (const auto* one = std::get_if<swarm::Query>(&object))
    return post("/services/", QuerySpec(driver_, *one), one->service_id, one->version);
  if (std::holds_alternative<swarm::Nudge>(object)) return post("/services/", NudgeSpec(driver_));
  if (const auto* one = std::get_if<swarm::Disk>(&object))
    return post("/configs/", DiskSpec(driver_, *one), one->config_id, one->version);
  if (const auto* one = std::get_if<swarm::VolumeSnapshot>(&object))
    return post("/configs/", SnapshotSpec(driver_, *one), one->config_id, one->version);
  if (const auto* one = std::get_if<swarm::Handover>(&object))
    return post("/configs/", HandoverSpec(driver_, *one));
  if (const auto* one = std::get_if<core::Failover>(&object))
    return post("/configs/", FailoverSpec(driver_, *one), one->store_id, one->version);
  if (const auto* one = std::get_if<swarm::NewRecord>(&object)) return CreateRecord(*one);
  if (const auto* one = std::get_if<swarm::NamedHolder>(&object))
    return post("/services/", HolderSpec(driver_, *one));
  if (const auto* one = std::get_if<swarm::ContainerClaim>(&object))
    return post("/configs/", ClaimSpec(driver_, *one), one->config_id, one->version);
  const swarm::SecretIds& secrets = std::get<swarm::Sentinel>(object).secrets;
  for (const auto& [key, id] : secrets)
    RETURN_IF_ERROR(docker_.Get("/secrets/" + http::Escape(id)).status());
  return post("/volumes/", SentinelSpec(driver_, secrets));
}

// By ID: by name, this would also delete a local volume of that name.
absl::Status Session::Remove(swarm::Kind kind, const std::string& id) const {
  if (host_) return host_->Remove(id);
  constexpr std::array kPaths = {"/services/", "/configs/", "/volumes/", "/volumes/"};
  return docker_.Remove(absl::StrCat(kPaths.at(static_cast<size_t>(kind)), http::Escape(id),
                                     kind == swarm::Kind::kVolume ? "?force=1" : ""));
}

}  // namespace shim::swarm_api
