#include "lib/os/mounts.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <functional>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::os {
namespace {

constexpr size_t kLargestMountTable = size_t{64} << 20;

// The kernel writes space, tab, newline and backslash as \ooo, and marks what was unlinked.
std::string PathOf(absl::string_view field) {
  absl::ConsumeSuffix(&field, "//deleted");
  return absl::StrReplaceAll(field,
                             {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
}

absl::Status ForEachMount(std::string_view mountinfo,
                          const std::function<void(base::Mount, bool shared)>& visit) {
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(mountinfo.data(), mountinfo.size()), '\n')) {
    ++number;
    if (line.empty()) continue;
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 16));
    const auto tags = fields.size() > 6 ? fields.begin() + 6 : fields.end();
    const auto dash = std::find(tags, fields.end(), "-");
    base::Mount mount;
    if (dash == fields.end() || PathOf(fields[4]).empty() ||
        !absl::SimpleAtoi(fields[0], &mount.id) || !absl::SimpleAtoi(fields[1], &mount.parent_id)) {
      return absl::DataLossError(absl::StrCat("line ", number, " of the mount table is garbled"));
    }
    mount.device = std::string(fields[2]);
    mount.root = PathOf(fields[3]);
    mount.path = PathOf(fields[4]);
    visit(std::move(mount), std::any_of(tags, dash, [](absl::string_view tag) {
            return absl::StartsWith(tag, "shared:");
          }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<base::MountTable> ParseMounts(std::string_view mountinfo) {
  base::MountTable table;
  RETURN_IF_ERROR(ForEachMount(
      mountinfo, [&table](base::Mount mount, bool) { table.push_back(std::move(mount)); }));
  return table;
}

absl::StatusOr<std::string> ReadMountinfo(const std::string& process) {
  return ReadFile("/proc/" + process + "/mountinfo", kLargestMountTable);
}

absl::StatusOr<base::MountTable> ReadMounts(const std::string& process) {
  ASSIGN_OR_RETURN(const std::string mountinfo, ReadMountinfo(process));
  return ParseMounts(mountinfo);
}

absl::StatusOr<bool> IsShared(std::string_view mountinfo, const std::string& path) {
  size_t longest = 0;
  bool result = false;
  RETURN_IF_ERROR(ForEachMount(mountinfo, [&](const base::Mount& mount, bool shared) {
    if (!IsWithin(path, mount.path) || mount.path.size() < longest) return;
    longest = mount.path.size();
    result = shared;
  }));
  return result;
}

}  // namespace shim::os
