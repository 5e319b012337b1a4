#include "commands/sample/nbd_device.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <linux/nbd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::sample {
namespace {

constexpr absl::Duration kStartLimit = absl::Seconds(30);

bool IsConnected(int number) { return os::Exists(absl::StrCat("/sys/block/nbd", number, "/pid")); }

// A mount claims its device.
bool IsClaimed(const std::string& path) { return !os::Open(path, O_RDONLY | O_EXCL).ok(); }

}  // namespace

absl::StatusOr<std::unique_ptr<NbdDevice>> NbdDevice::Connect(const std::string& server,
                                                              const std::string& name) {
  ASSIGN_OR_RETURN(Connection connection, Connection::Dial(server));
  RETURN_IF_ERROR(connection.Ask(Connection::kOpenDisk, name).status());
  auto device = std::make_unique<NbdDevice>(server, name, std::move(connection));
  RETURN_IF_ERROR(device->Start());
  RETURN_IF_ERROR(device->Rescan().status());
  return device;
}

NbdDevice::NbdDevice(std::string server, std::string name, Connection connection)
    : server_(std::move(server)), name_(std::move(name)), connection_(std::move(connection)) {}

NbdDevice::~NbdDevice() {
  if (!thread_.joinable()) return;
  ioctl(device_.get(), NBD_DISCONNECT);
  connection_.Shutdown();
  thread_.join();
  ioctl(device_.get(), NBD_CLEAR_SOCK);
}

absl::Status NbdDevice::Start() {
  int number = 0;
  for (;; ++number) {
    path_ = absl::StrCat("/dev/nbd", number);
    if (!os::Exists(path_)) {
      return absl::ResourceExhaustedError(
          "no /dev/nbdN is free: load the module nbd, and give the plugin the host's devices");
    }
    if (IsConnected(number) || IsClaimed(path_)) continue;
    ASSIGN_OR_RETURN(device_, os::Open(path_, O_RDWR));
    if (ioctl(device_.get(), NBD_SET_SOCK, connection_.fd()) == 0) break;
    if (errno != EBUSY) return os::Error("cannot connect " + path_);
  }
  if (ioctl(device_.get(), NBD_SET_BLKSIZE, kBlockSize) != 0)
    return os::Error("cannot set up " + path_);
  thread_ = std::thread([this] { ioctl(device_.get(), NBD_DO_IT); });
  for (const absl::Time limit = absl::Now() + kStartLimit; !IsConnected(number);) {
    if (absl::Now() > limit) return absl::InternalError(path_ + " does not start");
    absl::SleepFor(absl::Milliseconds(10));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> NbdDevice::Rescan() const {
  ASSIGN_OR_RETURN(const Connection connection, Connection::Dial(server_));
  ASSIGN_OR_RETURN(const std::string text, connection.Ask(Connection::kOpenDisk, name_));
  int64_t size = 0;
  if (!absl::SimpleAtoi(text, &size))
    return absl::InternalError("the size of " + name_ + " is bad");
  if (ioctl(device_.get(), NBD_SET_SIZE_BLOCKS, size / kBlockSize) != 0)
    return os::Error("cannot set the size of " + path_);
  return size;
}

bool NbdDevice::IsMounted() const { return IsClaimed(path_); }

bool NbdDevice::IsMountedAt(const std::string& folder) const {
  struct stat own = {};
  struct stat there = {};
  return fstat(device_.get(), &own) == 0 && stat(folder.c_str(), &there) == 0 &&
         there.st_dev == own.st_rdev;
}

}  // namespace shim::sample
