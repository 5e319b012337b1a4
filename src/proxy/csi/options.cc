#include "proxy/csi/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <charconv>

#include "core/model/driver_call.h"
#include "lib/base/status.h"
#include "proxy/config/values.h"

namespace shim::csi {
namespace {

constexpr const char* kFsType = "csi-shim.fs-type";
constexpr const char* kMountFlags = "csi-shim.mount-flags";
constexpr const char* kOwner = "csi-shim.owner";
constexpr const char* kMode = "csi-shim.mode";
constexpr const char* kFromSnapshot = "csi-shim.from-snapshot";
constexpr const char* kFromVolume = "csi-shim.from-volume";
constexpr const char* kImport = "csi-shim.import";
constexpr const char* kKeep = "csi-shim.keep";

std::optional<uint32_t> NumberIn(absl::string_view text, int base, uint32_t most) {
  uint32_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc() || stop != end || number > most) return std::nullopt;
  return number;
}

// As chown takes them: "UID:GID", "UID" or ":GID".
bool ReadOwner(const std::string& text, RootAccess& root) {
  constexpr uint32_t kMostId = UINT32_MAX - 1;
  const size_t colon = text.find(':');
  if (colon != 0) {
    root.user = NumberIn(text.substr(0, colon), 10, kMostId);
    if (!root.user) return false;
  }
  if (colon == std::string::npos) return true;
  root.group = NumberIn(text.substr(colon + 1), 10, kMostId);
  return root.group.has_value();
}

// A comma between quotes belongs to its flag, as in context="a:b:c:s0:c1,c2".
std::vector<std::string> SplitFlags(const std::string& text) {
  std::vector<std::string> flags(1);
  bool quoted = false;
  for (const char c : text) {
    quoted = quoted != (c == '"');
    if (c == ',' && !quoted) {
      flags.emplace_back();
    } else {
      flags.back() += c;
    }
  }
  for (std::string& flag : flags) absl::StripAsciiWhitespace(&flag);
  std::erase(flags, "");
  return flags;
}

absl::Status Unknown(const std::string& key) {
  const std::string nearest = config::Nearest(
      key, {kFsType, kMountFlags, kOwner, kMode, kFromSnapshot, kFromVolume, kImport, kKeep,
            core::kSizeOption, core::kSharingOption, core::kScopeOption, core::kTopologyOption});
  if (nearest == key || key.starts_with(core::kSecretOption)) {
    return absl::InvalidArgumentError(
        key + " is only for Docker's named volumes; here the engine has its own way to give that");
  }
  return absl::InvalidArgumentError("unknown volume option " + key + ": the nearest is " + nearest);
}

absl::Status ReadOption(const std::string& key, const std::string& value, Options& options) {
  const auto expected = [&](const char* what) {
    return absl::InvalidArgumentError(
        absl::StrCat(key, " must be ", what, ", not \"", value.substr(0, 40), "\""));
  };
  if (value.size() > kMaxOptionBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(key.substr(0, 100), " has more than ", kMaxOptionBytes, " bytes"));
  }
  if (key == kMountFlags) {
    options.mount_flags = SplitFlags(value);
  } else if (key == kFsType) {
    const auto fits = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("._-", c); };
    if (!std::all_of(value.begin(), value.end(), fits)) return expected("a name such as xfs");
    options.fs_type = value;
  } else if (key == kOwner) {
    if (!value.empty() && !ReadOwner(value, options.root)) {
      return expected("numbers such as 1000:1000");
    }
  } else if (key == kMode) {
    options.root.mode = NumberIn(value, 8, 07777);
    if (!value.empty() && !options.root.mode) return expected("an octal mode such as 0770");
  } else if (key == kFromSnapshot || key == kFromVolume || key == kImport) {
    // As from a shell variable that is not set. It must not give an empty volume.
    if (value.empty()) return expected(key == kImport ? "a disk's ID" : "a name");
    core::Provision& asked = options.provision;
    (key == kImport       ? asked.import
     : key == kFromVolume ? asked.from_volume
                          : asked.from_snapshot) = value;
  } else if (key == kKeep) {
    if (!absl::SimpleAtob(value, &options.provision.keep)) return expected("true or false");
  } else {
    return Unknown(key.substr(0, 100));
  }
  return absl::OkStatus();
}

}  // namespace

void TakeOptionKeys(core::Context& map, core::Context& keys) {
  for (auto entry = map.begin(); entry != map.end();) {
    if (!absl::StartsWithIgnoreCase(entry->first, "csi-shim.")) {
      ++entry;
      continue;
    }
    keys[entry->first] = entry->second;
    entry = map.erase(entry);
  }
}

void DropProvisionKeys(core::Context& keys) {
  for (const char* key : {kFromSnapshot, kFromVolume, kImport, kKeep}) keys.erase(key);
}

absl::StatusOr<Options> ParseOptions(const core::Context& keys) {
  Options options;
  for (const auto& [key, value] : keys) {
    RETURN_IF_ERROR(ReadOption(key, std::string(absl::StripAsciiWhitespace(value)), options));
  }
  if (keys.count(kFromSnapshot) + keys.count(kFromVolume) + keys.count(kImport) > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("give only one of ", kFromSnapshot, ", ", kFromVolume, " and ", kImport));
  }
  if (keys.contains(kImport) && keys.contains(kKeep) && !options.provision.keep)
    return absl::InvalidArgumentError(
        absl::StrCat("an imported disk is always kept: leave out ", kKeep));
  return options;
}

absl::StatusOr<Options> ParseOptions(const config::VolumeDefaults& defaults) {
  return ParseOptions(core::Context{{kFsType, defaults.fs_type},
                                    {kMountFlags, defaults.mount_flags},
                                    {kOwner, defaults.owner},
                                    {kMode, defaults.mode}});
}

}  // namespace shim::csi
