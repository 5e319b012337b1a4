// The calls of a Session that change something.
#include <sys/stat.h>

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
constexpr char kImageFormat[] = "2";

absl::Status OrGone(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace

absl::Status Session::ProvideHolderImage() const {
  const std::string image = absl::StrCat("/images/", kTaskImage);
  const absl::StatusOr<http::Json> present = docker_.Get(image + "/json");
  if (!present.ok() && !absl::IsNotFound(present.status())) return present.status();
  if (!present.ok() || http::Text(*present, {"Config", "Labels", kFormatLabel}) != kImageFormat) {
    RETURN_IF_ERROR(docker::ImportOwnImage(docker_, kTaskImage,
                                           {{kRoleLabel, "holder"}, {kFormatLabel, kImageFormat}}));
  }
  absl::Status status = docker_.Get(absl::StrCat("/images/", kHolderImage, "/json")).status();
  if (!absl::IsNotFound(status)) return status;
  return docker_.Post(image + "/tag" + http::Query({{"repo", kHolderImage}})).status();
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

absl::Status Session::CreateQuery(const swarm::Query& query) const {
  return docker_.Post("/services/create", QuerySpec(driver_, query)).status();
}

absl::Status Session::AnswerInLabel(const swarm::Service& query,
                                    const swarm::NodeAnswer& answer) const {
  swarm::Query answered = *query.query;
  answered.answer = answer;
  const std::string target =
      absl::StrCat("/services/", http::Escape(query.id), "/update?version=", answered.version);
  return docker_.Post(target, QuerySpec(driver_, answered)).status();
}

absl::Status Session::TouchNode(const std::string& id) const {
  const std::string target = "/nodes/" + http::Escape(id);
  ASSIGN_OR_RETURN(const http::Json node, docker_.Get(target));
  const int64_t version = http::Number(node, {"Version", "Index"});
  return docker_.Post(absl::StrCat(target, "/update?version=", version), http::At(node, {"Spec"}))
      .status();
}

absl::Status Session::CreateHolder(const swarm::Holder& holder,
                                   const std::string& volume_name) const {
  return docker_.Post("/services/create", HolderSpec(driver_, holder, volume_name)).status();
}

absl::Status Session::RemoveHolderNetwork() const {
  return docker_.Delete("/networks/" + NetworkName(driver_));
}

absl::StatusOr<std::string> Session::CreateNudge() const {
  ASSIGN_OR_RETURN(const http::Json made, docker_.Post("/services/create", NudgeSpec(driver_)));
  return http::Text(made, {"ID"});
}

absl::Status Session::RemoveService(const std::string& id) const {
  return OrGone(docker_.Delete("/services/" + http::Escape(id)));
}

absl::StatusOr<http::Json> Session::ReadWhole(const swarm::Service& service) const {
  ASSIGN_OR_RETURN(http::Json whole, docker_.Get("/services/" + http::Escape(service.id)));
  if (http::At(whole, {"Spec", "TaskTemplate"}).is_object()) return whole;
  return absl::DataLossError("Docker's record of the service is not whole");
}

absl::Status Session::UpdateService(const swarm::Service& service, const http::Json& spec) const {
  const std::string target = "/services/" + http::Escape(service.id);
  return docker_.Post(absl::StrCat(target, "/update?version=", service.version), spec).status();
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
  ASSIGN_OR_RETURN(
      const Steering steering,
      Steered(whole, driver_, avoided, std::bind_front(&Session::LoadPreviousSpec, this)));
  if (!steering.config.is_null()) {
    const absl::Status kept = docker_.Post("/configs/create", steering.config).status();
    if (!absl::IsAlreadyExists(kept)) RETURN_IF_ERROR(kept);
  }
  return UpdateService(service, steering.spec);
}

absl::Status Session::Unsteer(const swarm::Service& service) const {
  ASSIGN_OR_RETURN(const http::Json whole, ReadWhole(service));
  ASSIGN_OR_RETURN(const http::Json spec,
                   UnsteeredSpec(whole, std::bind_front(&Session::LoadPreviousSpec, this)));
  return UpdateService(service, spec);
}

absl::Status Session::CreateSentinel() const {
  return CreateSentinelWith(swarm::kSentinelPrefix + Mark(driver_), {});
}

absl::Status Session::CreateSentinelWith(const std::string& name,
                                         const swarm::SecretIds& secrets) const {
  for (const auto& [key, id] : secrets)
    RETURN_IF_ERROR(docker_.Get("/secrets/" + http::Escape(id)).status());
  return docker_.Post("/volumes/create", SentinelSpec(driver_, name, secrets)).status();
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

// By ID: by name, this would also delete a local volume of that name.
absl::Status Session::RemoveRecord(const std::string& id) const {
  return OrGone(docker_.Delete("/volumes/" + http::Escape(id) + "?force=1"));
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

absl::Status Session::StoreConfig(const std::string& id, int64_t version,
                                  const http::Json& spec) const {
  const std::string action =
      id.empty() ? "create" : absl::StrCat(http::Escape(id), "/update?version=", version);
  return docker_.Post("/configs/" + action, spec).status();
}

absl::Status Session::StoreDisk(const swarm::Disk& disk) const {
  return StoreConfig(disk.config_id, disk.version, DiskSpec(driver_, disk));
}

absl::Status Session::StoreSnapshot(const swarm::VolumeSnapshot& snapshot) const {
  return StoreConfig(snapshot.config_id, snapshot.version, SnapshotSpec(driver_, snapshot));
}

absl::Status Session::RemoveConfig(const std::string& id) const {
  return OrGone(docker_.Delete("/configs/" + http::Escape(id)));
}

}  // namespace shim::swarm_api
