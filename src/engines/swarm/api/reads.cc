// The calls of a Session that change nothing.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/model/mounts.h"
#include "core/model/places.h"
#include "engines/swarm/api/answers.h"
#include "engines/swarm/api/entries.h"
#include "engines/swarm/api/session.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/api/steering.h"
#include "engines/swarm/calls/mount_links.h"
#include "lib/base/status.h"
#include "lib/os/mounts.h"

namespace shim::swarm_api {
namespace {

// To answer /info, dockerd runs several programs. In between, /_ping tells if the role has changed.
constexpr std::chrono::seconds kIdentityLife(30);
constexpr absl::Duration kContainersTimeout = absl::Seconds(2);
// Short, because the guard's other questions wait behind it.
constexpr absl::Duration kStartPatience = absl::Milliseconds(500);

// Docker mounts a folder named after the plugin's ID where the plugin puts its socket.
std::string OwnPluginId() {
  for (const core::Mount& mount : os::ReadMounts().value_or(core::MountTable())) {
    if (mount.path == "/run/docker/plugins") return swarm::VolumeAt(mount.root);
  }
  return "";
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadList(const std::string& body, const std::string& key,
                                        const std::function<Read<T>(const http::Json&)>& read) {
  std::vector<T> list;
  absl::Status status;
  ASSIGN_OR_RETURN(const http::Json rest, http::VisitList(body, key, [&](const http::Json& json) {
                     Read<T> one = read(json);
                     status.Update(one.status());
                     if (one.ok() && *one) list.push_back(std::move(**one));
                   }));
  RETURN_IF_ERROR(status);
  // This is how /volumes says that Swarm did not answer.
  const std::vector<std::string> warnings = http::Texts(rest, {"Warnings"});
  if (!warnings.empty())
    return absl::UnavailableError("its list is not whole: " + warnings.front());
  return list;
}

}  // namespace

Session::Session(absl::StatusOr<http::Endpoint> endpoint, std::string driver,
                 std::optional<HostStore> host)
    : address_trouble_(endpoint.status()),
      docker_(std::move(endpoint).value_or(http::Endpoint())),
      host_(std::move(host)),
      driver_(driver.empty() ? std::move(driver) : Tagged(driver)) {}

absl::Status Session::FindPlugin() {
  if (!published_folder_.empty()) return absl::OkStatus();
  if (const std::string id = OwnPluginId(); !id.empty()) {
    ASSIGN_OR_RETURN(const http::Json plugin,
                     docker_.Get("/plugins/" + http::Escape(id) + "/json"));
    if (driver_.empty()) driver_ = http::Text(plugin, {"Name"});
    const std::string propagated = http::Text(plugin, {"Config", "PropagatedMount"});
    published_folder_ = absl::StrCat("/plugins/", id, core::kPropagated, "/",
                                     absl::StripPrefix(swarm::kPublishedFolder, propagated));
  }
  if (!driver_.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the shim is not in a managed plugin, so the setting \"driver\" must name it");
}

absl::StatusOr<swarm::Self> Session::Identify() {
  const auto now = std::chrono::steady_clock::now();
  const std::optional<swarm::Self> known = std::exchange(self_, std::nullopt);
  if (known && now - identified_ < kIdentityLife) {
    ASSIGN_OR_RETURN(const http::Response pong, docker_.Send({.target = "/_ping"}));
    const char* role = known->manager ? "active/manager" : "active/worker";
    if (pong.Header("swarm") == (known->node_id.empty() ? "inactive" : role)) {
      self_ = known;
      return *self_;
    }
  }
  RETURN_IF_ERROR(FindPlugin());
  ASSIGN_OR_RETURN(const http::Json info, docker_.Get("/info"));
  ASSIGN_OR_RETURN(self_, ReadSelf(info, driver_));
  if (!published_folder_.empty())
    self_->published_folder = http::Text(info, {"DockerRootDir"}) + published_folder_;
  identified_ = now;
  return *self_;
}

// Docker keeps its latest events, and answers at once for a time that has passed.
absl::StatusOr<bool> Session::HasEvents() {
  std::multimap<std::string, std::string> wanted;
  for (const char* type : {"service", "node", "config", "image", "container"})
    wanted.emplace("type", type);
  for (const char* action : {"create", "update", "remove", "untag", "delete", "die"})
    wanted.emplace("event", action);
  const auto stamp = [](absl::Time time) {
    return absl::FormatTime("%s.%E9f", time, absl::UTCTimeZone());
  };
  const absl::Time since = std::exchange(events_seen_, absl::Now());
  const std::string query = http::Query({{"since", stamp(since)},
                                         {"until", stamp(events_seen_)},
                                         {"filters", docker::Filters(wanted)}});
  ASSIGN_OR_RETURN(const http::Response reply, docker_.Send({.target = "/events" + query}));
  return !reply.body.empty();
}

absl::StatusOr<bool> Session::AwaitQuery() const {
  bool started = false;
  const auto read_first = [&started](const http::Source& events) {
    started = !events().value_or("").empty();
    return absl::OkStatus();
  };
  const std::string wanted = docker::Where(
      {{"type", "container"}, {"event", "start"}, {"label", absl::StrCat(kRoleLabel, "=query")}});
  RETURN_IF_ERROR(
      docker_
          .Send({.target = "/events" + wanted, .timeout = absl::Minutes(1), .download = read_first})
          .status());
  return started;
}

absl::StatusOr<std::vector<swarm::Container>> Session::Containers(const std::string& driver) const {
  return ListContainers({{"status", "created"},
                         {"status", "running"},
                         {"status", "paused"},
                         {"status", "restarting"}},
                        driver);
}

absl::StatusOr<std::vector<swarm::Container>> Session::UsersOf(const std::string& name) const {
  return ListContainers({{"volume", name}}, "");
}

absl::StatusOr<std::vector<swarm::Container>> Session::ListContainers(
    const std::multimap<std::string, std::string>& filters, const std::string& driver) const {
  const std::string query = http::Query({{"all", "1"}, {"filters", docker::Filters(filters)}});
  ASSIGN_OR_RETURN(const http::Response reply, docker_.Send({.target = "/containers/json" + query,
                                                             .timeout = kContainersTimeout}));
  return ReadList<swarm::Container>(
      reply.body, "", [&](const http::Json& one) { return ReadContainer(one, driver); });
}

// Unlike the list, this waits for the container's lock, which dockerd holds throughout a start.
absl::StatusOr<bool> Session::Runs(const std::string& container_id) const {
  const absl::StatusOr<http::Response> reply = docker_.Send(
      {.target = "/containers/" + http::Escape(container_id) + "/json", .timeout = kStartPatience});
  if (absl::IsNotFound(reply.status())) return false;
  RETURN_IF_ERROR(reply.status());
  ASSIGN_OR_RETURN(const http::Json json, http::ParseJson(reply->body));
  const http::Json& running = http::At(json, {"State", "Running"});
  if (!running.is_boolean()) return absl::DataLossError("Docker gave no state for it");
  return running.get<bool>();
}

// Docker checks a new container's mounts before it looks for its image, and no image has this ID.
absl::StatusOr<bool> Session::FindsPath(const std::string& path) const {
  const http::Json mount = {{"Type", "bind"}, {"Source", path}, {"Target", "/probe"}};
  const http::Json container = {{"Image", "sha256:" + std::string(64, '0')},
                                {"HostConfig", {{"Mounts", http::Json::array({mount})}}}};
  const absl::Status refusal =
      docker_.Post("/containers/create", container, kContainersTimeout).status();
  if (absl::IsNotFound(refusal)) return true;
  if (absl::StrContains(refusal.message(), "bind source path does not exist")) return false;
  return refusal.ok() ? absl::UnknownError("Docker has not refused it") : refusal;
}

absl::StatusOr<swarm::NodeAnswer> Session::ReadAnswer(const std::string& service_id) const {
  // Docker cuts a line into entries of 16 KiB, and this many hold a whole answer. The log of a node
  // that is cut off never ends.
  ASSIGN_OR_RETURN(const std::string log, docker_.ServiceLog(service_id, 30, kContainersTimeout));
  absl::StatusOr<swarm::NodeAnswer> latest = absl::NotFoundError("it has not answered");
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    if (auto answer = DecodeAnswer(std::string(line))) latest = *std::move(answer);
  }
  return latest;
}

template <typename T>
absl::Status Session::Refresh(const std::string& target, Reader<T> read,
                              swarm::Cluster::List<T>& list) {
  ASSIGN_OR_RETURN(const http::Response reply, docker_.Send({.target = target}));
  return Parse(reply.body, read, list);
}

template <typename T>
absl::Status Session::Parse(const std::string& body, Reader<T> read,
                            swarm::Cluster::List<T>& list) {
  const size_t hash = std::hash<std::string>()(body);
  if (list && hashes_[&list] == hash) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<T> fresh,
                   ReadList<T>(body, std::is_same_v<T, swarm::Volume> ? "Volumes" : "",
                               [&](const http::Json& one) { return read(one, driver_); }));
  list = std::make_shared<std::vector<T>>(std::move(fresh));
  hashes_[&list] = hash;
  return absl::OkStatus();
}

absl::StatusOr<swarm::Cluster> Session::PollConfigs() {
  if (host_) return host_->Read();
  ASSIGN_OR_RETURN(const http::Response reply,
                   docker_.Send({.target = "/configs" + docker::Where({{"label", kRoleLabel}})}));
  RETURN_IF_ERROR(Parse(reply.body, ReadSaved, cluster_.saved));
  RETURN_IF_ERROR(Parse(reply.body, ReadDisk, cluster_.disks));
  RETURN_IF_ERROR(Parse(reply.body, ReadSnapshot, cluster_.snapshots));
  RETURN_IF_ERROR(Parse(reply.body, ReadPreviousSpec, cluster_.previous_specs));
  RETURN_IF_ERROR(Parse(reply.body, ReadHandover, cluster_.handovers));
  RETURN_IF_ERROR(Parse(reply.body, ReadFailover, cluster_.failovers));
  RETURN_IF_ERROR(Parse(reply.body, ReadClaim, cluster_.claims));
  RETURN_IF_ERROR(Parse(reply.body, ReadUnfinished, cluster_.unfinished));
  return cluster_;
}

// Nodes come last, so that every node that the other lists name has been seen or is gone, and
// because that list fails on a node that is no manager, where the first is merely empty.
absl::StatusOr<swarm::Cluster> Session::Poll() {
  if (host_) return host_->Read();
  // Without a driver, dockerd would ask every local volume plugin for its list.
  RETURN_IF_ERROR(
      Refresh("/volumes" + docker::Where({{"driver", driver_}}), ReadVolume, cluster_.volumes));
  // The tasks are the dearest list. Without a volume, they matter only if one may wait for it.
  bool needs_tasks = std::ranges::any_of(*cluster_.volumes, &swarm::Volume::ours);
  if (!needs_tasks) {
    ASSIGN_OR_RETURN(const http::Response services, docker_.Send({.target = "/services"}));
    needs_tasks = absl::StrContains(services.body, R"("Type":"cluster")") ||
                  absl::StrContains(services.body, R"("DriverConfig":{"Name":")" +
                                                       driver_.substr(0, driver_.rfind(':')));
    RETURN_IF_ERROR(Parse(services.body, ReadService, cluster_.services));
  }
  if (needs_tasks) {
    RETURN_IF_ERROR(Refresh("/tasks", ReadTask, cluster_.tasks));
    RETURN_IF_ERROR(Refresh("/services", ReadService, cluster_.services));
  } else {
    RETURN_IF_ERROR(Parse("[]", ReadTask, cluster_.tasks));
  }
  RETURN_IF_ERROR(PollConfigs().status());
  RETURN_IF_ERROR(Refresh("/nodes", ReadNode, cluster_.nodes));
  return cluster_;
}

absl::StatusOr<bool> Session::HasGlobalUser(const swarm::Volume& volume) const {
  bool any = false;
  const auto look = [&](const http::Json& service) {
    for (const http::Json& mount :
         http::Items(service, {"Spec", "TaskTemplate", "ContainerSpec", "Mounts"})) {
      any = any || swarm::Selects(http::Text(mount, {"Source"}), volume);
    }
  };
  const std::string global = docker::Where({{"mode", "global"}, {"mode", "global-job"}});
  RETURN_IF_ERROR(docker_.List("/services" + global, "", look, kContainersTimeout).status());
  return any;
}

absl::StatusOr<std::vector<std::string>> Session::PluginCapabilities() const {
  ASSIGN_OR_RETURN(const http::Json plugin,
                   docker_.Get("/plugins/" + http::Escape(driver_) + "/json"));
  return http::Texts(plugin, {"Config", "Linux", "Capabilities"});
}

template <typename T>
absl::StatusOr<T> Session::Inspect(const std::string& kind, const std::string& id,
                                   Reader<T> read) const {
  ASSIGN_OR_RETURN(const http::Json json, docker_.Get("/" + kind + "/" + http::Escape(id)));
  ASSIGN_OR_RETURN(std::optional<T> one, read(json, driver_));
  // Docker also matches names and the beginnings of IDs.
  if (!one || one->id != id) return absl::DataLossError("Docker answered for something else");
  return *std::move(one);
}

absl::StatusOr<swarm::Volume> Session::InspectVolume(const std::string& id) const {
  if (!host_) return Inspect("volumes", id, ReadVolume);
  ASSIGN_OR_RETURN(const swarm::Cluster store, host_->Read());
  const auto found = std::ranges::find(*store.volumes, id, &swarm::Volume::id);
  if (found == store.volumes->end()) return absl::NotFoundError("this host has no such volume");
  return *found;
}

absl::StatusOr<swarm::Node> Session::InspectNode(const std::string& id) const {
  return Inspect("nodes", id, ReadNode);
}

absl::StatusOr<swarm::Task> Session::InspectTask(const std::string& id) const {
  return Inspect("tasks", id, ReadTask);
}

}  // namespace shim::swarm_api
