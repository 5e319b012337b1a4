#include "commands/verify/task.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::verify {
namespace {

constexpr char kText[] = "csi-shim-verify";
// The owners and modes as the writer saw them, which some storage does not let it choose.
constexpr char kRecord[] = "csi-shim-verify.owners";
constexpr char kFolder[] = "csi-shim-verify.d";
constexpr char kFile[] = "csi-shim-verify.d/file";
// No default and no umask gives these.
constexpr char kOwners[] = "4321:8765:710 1234:5678:660";
constexpr size_t kMaxBytes = 1 << 10;

// Storage puts such names into a new volume by itself.
bool IsStoragesOwn(const std::string& name) {
  return name.find_first_of(".@#$") == 0 || name == "lost+found" ||
         name == "System Volume Information";
}

// Empty if a file is missing.
std::string OwnersIn(const std::string& in) {
  std::string owners;
  for (const char* name : {kFolder, kFile}) {
    struct stat file = {};
    if (stat((in + name).c_str(), &file) != 0) return "";
    absl::StrAppendFormat(&owners, "%s%d:%d:%o", owners.empty() ? "" : " ", file.st_uid,
                          file.st_gid, file.st_mode & 0777);
  }
  return owners;
}

absl::StatusOr<Finding> Fill(const std::string& in) {
  if (!std::ranges::all_of(os::List(in), IsStoragesOwn)) return Finding::kNotEmpty;
  RETURN_IF_ERROR(os::MakeFolders(in + kFolder));
  RETURN_IF_ERROR(os::WriteFile(in + kFile, "file\n"));
  const auto give = [&](const char* name, uid_t user, gid_t group, mode_t mode) {
    std::ignore = chmod((in + name).c_str(), mode);
    std::ignore = chown((in + name).c_str(), user, group);
  };
  give(kFile, 1234, 5678, 0660);
  give(kFolder, 4321, 8765, 0710);
  const std::string owners = OwnersIn(in);
  RETURN_IF_ERROR(os::WriteFile(in + kRecord, owners + "\n", 0644));
  return owners == kOwners ? Finding::kNone : Finding::kHoldsNoOwners;
}

absl::StatusOr<Finding> Check(const std::string& in, const std::string& expected) {
  const absl::StatusOr<std::string> text = os::ReadFile(in + kText, kMaxBytes);
  if (absl::IsNotFound(text.status())) return Finding::kMissing;
  RETURN_IF_ERROR(text.status());
  if (*text != expected + "\n") return Finding::kOtherText;
  const std::string owners = OwnersIn(in);
  if (owners.empty() || !os::Exists(in + kRecord)) return Finding::kMissing;
  ASSIGN_OR_RETURN(const std::string record, os::ReadFile(in + kRecord, kMaxBytes));
  return record == owners + "\n" ? Finding::kNone : Finding::kOwnersChanged;
}

// No "${", which Nomad would expand.
constexpr char kStart[] = R"sh(cd <in> || exit <unusable>
found=0
owners() { echo $(stat -c %u:%g:%a <folder> <file>); }
)sh";
constexpr char kFill[] = R"sh(for name in *; do
  case $name in [@#\$]* | lost+found | 'System Volume Information') continue ;; esac
  [ ! -e "$name" ] || exit <not-empty>
done
for tool in mkdir chmod chown stat; do command -v $tool >/dev/null || found=<no-tools>; done
if [ $found = 0 ]; then
  mkdir <folder> && echo file ><file> || exit <unusable>
  chmod 660 <file>; chown 1234:5678 <file>
  chmod 710 <folder>; chmod g-s <folder>; chown 4321:8765 <folder>
  owners ><record>
  [ "$(owners)" = '<owners>' ] || found=<no-owners>
else
  echo none ><record>
fi
)sh";
constexpr char kCheck[] = R"sh([ -e <text> ] || exit <missing>
read -r text <<text> || exit <unusable>
[ "$text" = <expected> ] || exit <other-text>
[ -e <record> ] && read -r record <<record> || exit <missing>
if [ "$record" != none ]; then
  [ -e <file> ] || exit <missing>
  [ "$(owners)" = "$record" ] || found=<owners-changed>
fi
)sh";

constexpr char kSharedPlace[] =
    ", so the plugin puts a copy in its source's place; do not restore or clone until each copy "
    "has a place of its own, and name the option that chooses it in the setting place-options";

std::string LossOf(bool missing, Occasion occasion) {
  switch (occasion) {
    case Occasion::kCreated:
    case Occasion::kStagedAgain:
      return "what was written is gone on the same node, so the plugin erases a volume when it "
             "stages it again, or has never mounted it; put no data on it, and see whether it can "
             "tell that a disk is formatted, for which some need /run/udev or blkid";
    case Occasion::kMoved:
      return "what was written is not there, so this node got other storage, or has formatted it; "
             "give the plugin the same storage and settings on all nodes, and do not ignore the "
             "topology of storage that is local";
    case Occasion::kCopied:
      return missing ? "the copy lacks its source's files, so the plugin has not copied them; do "
                       "not rely on its snapshots or clones"
                     : "the copy does not hold what its source held when it was taken; do not rely "
                       "on this plugin's snapshots or clones";
    case Occasion::kCopyRemoved:
      return (missing ? "the source's files were deleted with the copy"
                      : "the copy has overwritten its source") +
             std::string(kSharedPlace);
    case Occasion::kGrown:
      break;
  }
  return "what was written is gone since the volume grew, so do not resize this plugin's volumes";
}

}  // namespace

std::optional<Finding> FindingOf(int64_t exit_status) {
  for (const Finding finding :
       {Finding::kMissing, Finding::kUnusable, Finding::kOtherText, Finding::kNotEmpty,
        Finding::kOwnersChanged, Finding::kHoldsNoOwners, Finding::kNoTools}) {
    if (static_cast<int>(finding) == exit_status) return finding;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Finding>> FindingIn(const tasks::State& state, bool holds) {
  if (state.exit_status == 0 || (holds && state.phase == tasks::State::kRunning))
    return Finding::kNone;
  if (state.phase != tasks::State::kEnded) return std::nullopt;
  if (const std::optional<Finding> found = FindingOf(state.exit_status.value_or(0))) return found;
  return absl::UnknownError(state.words);
}

absl::StatusOr<Finding> RunTask(const Task& task, const std::string& folder) {
  const std::string in = folder + "/";
  ASSIGN_OR_RETURN(const Finding found,
                   task.expected.empty() ? Fill(in) : Check(in, task.expected));
  const bool goes_on = found == Finding::kNone || found >= Finding::kOwnersChanged;
  if (goes_on && !task.text.empty())
    RETURN_IF_ERROR(os::WriteFile(in + kText, task.text + "\n", 0644));
  return found;
}

std::string Script(const Task& task, const std::string& folder) {
  if (task.holds) return "trap exit TERM; sleep 86400 & wait";
  const auto status = [](Finding finding) { return absl::StrCat(static_cast<int>(finding)); };
  return absl::StrReplaceAll(
      absl::StrCat(kStart, task.expected.empty() ? kFill : kCheck,
                   task.text.empty() ? "" : "echo <new> ><text> || exit <unusable>\n",
                   "exit $found"),
      {{"<in>", base::Quoted(folder)},
       {"<expected>", base::Quoted(task.expected)},
       {"<new>", base::Quoted(task.text)},
       {"<text>", kText},
       {"<record>", kRecord},
       {"<folder>", kFolder},
       {"<file>", kFile},
       {"<owners>", kOwners},
       {"<missing>", status(Finding::kMissing)},
       {"<unusable>", status(Finding::kUnusable)},
       {"<other-text>", status(Finding::kOtherText)},
       {"<not-empty>", status(Finding::kNotEmpty)},
       {"<owners-changed>", status(Finding::kOwnersChanged)},
       {"<no-owners>", status(Finding::kHoldsNoOwners)},
       {"<no-tools>", status(Finding::kNoTools)}});
}

std::string FaultOf(Finding finding, Occasion occasion) {
  switch (finding) {
    case Finding::kMissing:
    case Finding::kOtherText:
      return LossOf(finding == Finding::kMissing, occasion);
    case Finding::kUnusable:
      return "the volume is mounted, but the task cannot use its files; see whether root may write "
             "to the volume's folder";
    case Finding::kNotEmpty:
      return "the new volume has files already, so the plugin gave it an existing folder or disk; "
             "nothing was written, and nothing is deleted; leave out the --opt that chooses it";
    case Finding::kOwnersChanged:
      return occasion == Occasion::kCopied
                 ? "the copy has lost its files' owners or modes, so a database would not start on "
                   "it; see whether the plugin has a flag that keeps them, or set them after each "
                   "copy"
                 : "the files' owners or modes have changed; see whether the plugin sets them at a "
                   "mount, and whether all nodes map IDs alike";
    case Finding::kHoldsNoOwners:
      return "this storage does not let root choose a file's owner and mode, as with SMB or "
             "root_squash; run your tasks as the user that its mount flags or its export name";
    case Finding::kNoTools:
      return "owners and modes are not checked, as the --image lacks mkdir, chmod, chown or stat";
    case Finding::kNone:
      break;
  }
  return "";
}

}  // namespace shim::verify
