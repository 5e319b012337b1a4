#include "manage/resize.h"

#include "base/status.h"
#include "base/text.h"

namespace shim::manage {
namespace {

using base::SizeText;

bool IsInUse(const swarm::Volume& volume) {
  return std::ranges::any_of(volume.publications, [](const swarm::Publication& there) {
    return there.phase == swarm::Phase::kInUse && !there.declined;
  });
}

class Resizing {
 public:
  Resizing(const Driver& driver, const swarm::Volume& volume, int64_t bytes)
      : driver_(driver), volume_(volume), bytes_(bytes) {}

  absl::StatusOr<std::string> Look(const swarm::Cluster& store) {
    const auto found = std::ranges::find(*store.disks, volume_.csi_id, &swarm::Disk::csi_id);
    disk_ = found == store.disks->end() ? swarm::Disk{.csi_id = volume_.csi_id} : *found;
    disk_.size = std::max(disk_.size, volume_.capacity);
    asked_ = asked_ || (disk_.disk_due && disk_.asked == bytes_);
    if (!asked_) {
      ASSIGN_OR_RETURN(std::string awaited, Ask());
      if (!awaited.empty()) return awaited;
    }
    const std::string trouble = disk_.error.empty() ? "" : ": " + disk_.error;
    if (disk_.size < bytes_) {
      if (disk_.disk_due) return "growing the disk" + trouble;
      return absl::FailedPreconditionError(
          disk_.error.empty() ? "another resize has called this one off" : disk_.error);
    }
    if (!disk_.file_system_due || !IsInUse(driver_.Record(volume_.id).value_or(volume_))) return "";
    return "growing the file system" + trouble;
  }

  const swarm::Disk& disk() const { return disk_; }

 private:
  absl::StatusOr<std::string> Ask() {
    // The plugin may have rounded the last size up.
    if (bytes_ < disk_.size && bytes_ != disk_.asked) {
      return absl::FailedPreconditionError("it has " + SizeText(disk_.size) +
                                           ", and a volume is never made smaller");
    }
    const bool grows = bytes_ > disk_.size;
    // Its own size calls off a resize that the plugin keeps failing.
    if (!grows && !disk_.disk_due) return "";
    if (grows && !driver_.offers().online_resize() && !volume_.publications.empty()) {
      return absl::FailedPreconditionError(
          "the plugin grows only volumes that are detached; stop its users, run " +
          cli::CommandFor("wait", volume_.name) + ", and try again");
    }
    swarm::Disk wanted = disk_;
    wanted.asked = bytes_;
    wanted.disk_due = grows;
    wanted.error.clear();
    const absl::Status written = driver_.session().StoreDisk(wanted);
    asked_ = written.ok();
    return AfterWrite(written);
  }

  const Driver& driver_;
  const swarm::Volume& volume_;
  const int64_t bytes_;
  swarm::Disk disk_;
  bool asked_ = false;
};

}  // namespace

absl::StatusOr<api::Resized> Resize(const Driver& driver, const swarm::Volume& volume,
                                    int64_t bytes, const Patience& patience) {
  if (!driver.offers().resize()) {
    return absl::FailedPreconditionError(driver.name() +
                                         " cannot grow a volume, as it lacks EXPAND_VOLUME");
  }
  Resizing resizing(driver, volume, bytes);
  RETURN_IF_ERROR(driver.Await(patience, std::bind_front(&Resizing::Look, &resizing)));
  api::Resized resized;
  resized.set_name(admin::Utf8(volume.name));
  resized.set_volume_id(admin::Utf8(volume.csi_id));
  resized.set_size_bytes(static_cast<double>(resizing.disk().size));
  resized.set_file_system_waits(resizing.disk().file_system_due);
  return resized;
}

}  // namespace shim::manage
