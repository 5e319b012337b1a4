#include "proxy/config/secrets.h"

#include "lib/base/status.h"
#include "proxy/config/document.h"

namespace shim::config {
namespace {

absl::StatusOr<std::map<std::string, std::string>> SecretPairs(const Entry& table) {
  if (table.kind != Entry::Kind::kTable) {
    return table.Error("secrets: expected a table of names and values, or {} for none");
  }
  std::map<std::string, std::string> pairs;
  for (const Entry& entry : table.children) {
    if (entry.kind == Entry::Kind::kTable) {
      return entry.Error("a secret's name goes in quotes if it has dots");
    }
    if (entry.kind != Entry::Kind::kString) return entry.Error("a secret's value goes in quotes");
    pairs[entry.key] = entry.text;
  }
  return pairs;
}

absl::Status ReadVolumeKey(const Entry& entry, const std::vector<std::string>& valid,
                           VolumeSecrets& volume) {
  if (entry.Name() == "secrets") {
    ASSIGN_OR_RETURN(volume.secrets, SecretPairs(entry));
  } else if (entry.Name() == "mount-flags") {
    ASSIGN_OR_RETURN(volume.mount_flags, entry.Strings());
  } else {
    return entry.Unknown(entry.Name(), valid);
  }
  return absl::OkStatus();
}

absl::Status ReadVolumes(const Entry& table, Secrets& secrets) {
  constexpr char kExpected[] = "expected a table [volumes.\"NAME\"] for each volume";
  if (table.kind != Entry::Kind::kTable) return table.Error(kExpected);
  for (const Entry& volume : table.children) {
    if (volume.kind != Entry::Kind::kTable) return volume.Error(kExpected);
    for (const Entry& entry : volume.children) {
      RETURN_IF_ERROR(
          ReadVolumeKey(entry, {"secrets", "mount-flags"}, secrets.volumes[volume.key]));
    }
  }
  return absl::OkStatus();
}

}  // namespace

VolumeSecrets Secrets::For(const std::vector<std::string>& names) const {
  VolumeSecrets found;
  const auto fill = [&](const VolumeSecrets& from) {
    if (!found.secrets) found.secrets = from.secrets;
    if (!found.mount_flags) found.mount_flags = from.mount_flags;
  };
  for (const std::string& name : names) {
    if (const auto volume = volumes.find(name); volume != volumes.end()) fill(volume->second);
  }
  fill(all);
  return found;
}

absl::StatusOr<Secrets> ParseSecrets(const std::string& bytes, const std::string& file_name) {
  ASSIGN_OR_RETURN(const Entry document, ParseDocument(bytes, file_name, Secrecy::kSecret));
  Secrets secrets;
  for (const Entry& entry : document.children) {
    RETURN_IF_ERROR(entry.Name() == "volumes"
                        ? ReadVolumes(entry, secrets)
                        : ReadVolumeKey(entry, {"secrets", "mount-flags", "volumes"}, secrets.all));
  }
  return secrets;
}

absl::StatusOr<Secrets> ReadSecrets(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadConfigFile(path));
  return ParseSecrets(bytes, path);
}

}  // namespace shim::config
