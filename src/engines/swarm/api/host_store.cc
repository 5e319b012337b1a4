#include "engines/swarm/api/host_store.h"

#include <absl/time/clock.h>

#include <random>

#include "engines/swarm/api/entries.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::swarm_api {
namespace {

using http::At;
using http::Json;
using http::Number;
using http::Text;

constexpr int kStoreFormat = 1;
constexpr size_t kMostBytes = 64 << 20;
// In place of the plugin's name, which Docker does not tell while it starts.
constexpr char kDriver[] = "host";

// As long as Swarm's, and of the same characters.
std::string NewId() {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
  std::random_device random;
  std::string id(25, '0');
  for (char& digit : id) digit = kDigits[random() % kDigits.size()];
  return id;
}

Json VolumeSpec(const swarm::Volume& volume) {
  return {{"Name", "volume " + volume.name},
          {"Volume",
           {{"name", volume.name},
            {"options", volume.options},
            {"sharing", swarm::SharingWord(volume.sharing)},
            {"scope", swarm::ScopeWord(volume.single_node)},
            {"id", volume.csi_id},
            {"capacity", volume.capacity},
            {"context", volume.context},
            {"topology", volume.topology},
            {"held", !volume.publications.empty()}}}};
}

Read<swarm::Volume> ReadHostVolume(const Json& object, const std::string& /*driver*/) {
  const Json& entry = At(object, {"Spec", "Volume"});
  if (!entry.is_object()) return std::nullopt;
  swarm::Volume volume = {
      .id = Text(object, {"ID"}),
      .name = Text(entry, {"name"}),
      .csi_id = Text(entry, {"id"}),
      .ours = true,
      .version = Number(object, {"Version", "Index"}),
      .updated = TimeOf(At(object, {"CreatedAt"})).value_or(absl::UnixEpoch()),
      .single_node = Text(entry, {"scope"}) != "multi",
      .sharing = swarm::SharingCalled(Text(entry, {"sharing"})).value_or(swarm::Sharing::kNone),
      .context = ContextOf(At(entry, {"context"})),
      .capacity = Number(entry, {"capacity"}),
      .options = ContextOf(At(entry, {"options"})),
      .named = true,
      .on_host = true};
  for (const Json& place : http::Items(entry, {"topology"}))
    volume.topology.push_back(ContextOf(place));
  if (http::Flag(entry, {"held"})) volume.publications = {{swarm::kHostId, swarm::Phase::kInUse}};
  return volume;
}

template <typename T>
swarm::Cluster::List<T> ListOf(const Json& objects,
                               Read<T> (*read)(const Json&, const std::string&)) {
  auto list = std::make_shared<std::vector<T>>();
  for (const Json& object : objects) {
    if (const Read<T> one = read(object, kDriver); one.ok() && *one) list->push_back(**one);
  }
  return list;
}

absl::Status PutInto(Json::array_t& objects, const Json& spec, const std::string& id,
                     int64_t version) {
  const auto found = std::ranges::find_if(objects, [&](const Json& object) {
    return At(object, {"Spec", "Name"}) == At(spec, {"Name"});
  });
  if (id.empty()) {
    if (found != objects.end()) return absl::AlreadyExistsError("it exists already");
    objects.push_back({{"ID", NewId()},
                       {"CreatedAt", absl::FormatTime(absl::Now(), absl::UTCTimeZone())},
                       {"Version", {{"Index", 1}}},
                       {"Spec", spec}});
    return absl::OkStatus();
  }
  if (found == objects.end() || Text(*found, {"ID"}) != id)
    return absl::NotFoundError("it was removed meanwhile");
  if (Number(*found, {"Version", "Index"}) != version)
    return absl::AbortedError("it was changed meanwhile");
  (*found)["Version"]["Index"] = version + 1;
  (*found)["Spec"] = spec;
  return absl::OkStatus();
}

}  // namespace

HostStore::HostStore(const std::string& state_dir) : path_(state_dir + "/volumes.json") {}

absl::StatusOr<Json> HostStore::Load() const {
  const absl::StatusOr<std::string> text = os::ReadFile(path_, kMostBytes);
  if (absl::IsNotFound(text.status())) return Json::array();
  RETURN_IF_ERROR(text.status());
  const absl::StatusOr<Json> store = http::ParseJson(*text);
  RETURN_IF_ERROR(base::Within(path_, store.status()));
  if (Number(*store, {"format"}) == kStoreFormat && At(*store, {"objects"}).is_array())
    return At(*store, {"objects"});
  return absl::DataLossError(path_ + " has a format that this csi-shim does not know");
}

absl::Status HostStore::Edit(const std::function<absl::Status(Json::array_t&)>& edit) const {
  RETURN_IF_ERROR(os::MakeFolders(os::Parent(path_)));
  ASSIGN_OR_RETURN(const os::Descriptor lock, os::Lock(os::Parent(path_) + "/volumes.lock"));
  ASSIGN_OR_RETURN(Json objects, Load());
  RETURN_IF_ERROR(edit(objects.get_ref<Json::array_t&>()));
  return os::WriteFile(path_, http::Dump({{"format", kStoreFormat}, {"objects", objects}}, 1));
}

absl::StatusOr<swarm::Cluster> HostStore::Read() const {
  ASSIGN_OR_RETURN(const Json objects, Load());
  return swarm::Cluster{.volumes = ListOf(objects, ReadHostVolume),
                        .tasks = std::make_shared<std::vector<swarm::Task>>(),
                        .services = std::make_shared<std::vector<swarm::Service>>(),
                        .saved = std::make_shared<std::vector<swarm::Saved>>(),
                        .nodes = std::make_shared<std::vector<swarm::Node>>(),
                        .disks = ListOf(objects, ReadDisk),
                        .snapshots = ListOf(objects, ReadSnapshot),
                        .unfinished = ListOf(objects, ReadUnfinished)};
}

absl::Status HostStore::Put(const Json& spec, const std::string& id, int64_t version) const {
  return Edit([&](Json::array_t& objects) { return PutInto(objects, spec, id, version); });
}

absl::Status HostStore::Store(const swarm::OwnObject& object) const {
  if (const auto* one = std::get_if<swarm::Volume>(&object))
    return Put(VolumeSpec(*one), one->id, one->version);
  if (const auto* one = std::get_if<swarm::Disk>(&object))
    return Put(DiskSpec(kDriver, *one), one->config_id, one->version);
  if (const auto* one = std::get_if<swarm::VolumeSnapshot>(&object))
    return Put(SnapshotSpec(kDriver, *one), one->config_id, one->version);
  return absl::FailedPreconditionError("that needs a swarm");
}

absl::Status HostStore::Remove(const std::string& id) const {
  return Edit([&](Json::array_t& objects) {
    std::erase_if(objects, [&](const Json& object) { return Text(object, {"ID"}) == id; });
    return absl::OkStatus();
  });
}

}  // namespace shim::swarm_api
