#include "commands/verify/faults.h"

namespace shim::verify {
namespace {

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
