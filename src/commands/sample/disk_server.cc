#include "commands/sample/disk_server.h"

#include <absl/strings/str_cat.h>
#include <endian.h>
#include <fcntl.h>
#include <linux/nbd.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <future>
#include <list>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::sample {
namespace {

constexpr uint32_t kLargestRequest = 64 << 20;

struct Image {
  os::Descriptor file;
  int64_t size = 0;
};

absl::Status Format(const std::string& path, int64_t size) {
  const std::string draft = path + ".new";
  const std::string length = absl::StrCat(size / 1024, "k");
  const std::array<const char*, 7> words = {"/sbin/mkfs.ext4", "-qF",          "-b",   "4096",
                                            draft.c_str(),     length.c_str(), nullptr};
  RETURN_IF_ERROR(os::Open(draft, O_WRONLY | O_CREAT | O_TRUNC).status());
  pid_t child = 0;
  int status = 0;
  const int error = posix_spawn(&child, words[0], nullptr, nullptr,
                                const_cast<char* const*>(words.data()), environ);
  if (error != 0) return os::Error("cannot run mkfs.ext4", error);
  if (waitpid(child, &status, 0) != child || status != 0)
    return absl::InternalError("mkfs.ext4 has failed on " + draft);
  if (rename(draft.c_str(), path.c_str()) != 0) return os::Error("cannot make " + path);
  return absl::OkStatus();
}

// The caller holds the lock for as long as it uses the image. So no write follows a detach, and
// none falls into the middle of a snapshot.
absl::StatusOr<Image> OpenAttached(const Backend& backend, const std::string& device) {
  ASSIGN_OR_RETURN(const Disk volume,
                   backend.Find(Backend::Kind::kVolume, device.substr(0, device.rfind('@'))));
  if (std::none_of(volume.attachments.begin(), volume.attachments.end(),
                   [&device](const auto& entry) { return entry.second.device == device; })) {
    return absl::FailedPreconditionError("the device " + device + " is not attached");
  }
  const std::string path = backend.Folder(Backend::Kind::kVolume, volume.id) + "/disk";
  if (!os::Exists(path)) RETURN_IF_ERROR(Format(path, volume.capacity));
  ASSIGN_OR_RETURN(os::Descriptor file, os::Open(path, O_RDWR));
  return Image{std::move(file), volume.capacity};
}

absl::StatusOr<std::string> SizeOf(const Backend& backend, const std::string& device) {
  ASSIGN_OR_RETURN(const os::Descriptor lock, backend.Lock());
  ASSIGN_OR_RETURN(const Image image, OpenAttached(backend, device));
  return absl::StrCat(image.size);
}

absl::Status Transfer(const Backend& backend, const std::string& device, bool write, int64_t offset,
                      std::string& bytes) {
  ASSIGN_OR_RETURN(const os::Descriptor lock, backend.Lock());
  ASSIGN_OR_RETURN(const Image image, OpenAttached(backend, device));
  if (offset < 0 || offset > image.size - std::ssize(bytes))
    return absl::OutOfRangeError("that is beyond the end of " + device);
  // A disk that has grown is longer than its file, and the rest reads as zeros.
  const bool done =
      write ? pwrite(image.file.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes)
            : pread(image.file.get(), bytes.data(), bytes.size(), offset) >= 0;
  return done ? absl::OkStatus() : os::Error("cannot reach the file of " + device);
}

}  // namespace

DiskServer::DiskServer(os::Descriptor listener, const Backend& backend, Controller controller)
    : listener_(std::move(listener)),
      backend_(backend),
      controller_(std::move(controller)),
      thread_([this] { Accept(); }) {}

DiskServer::~DiskServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void DiskServer::Accept() const {
  struct Peer {
    Connection connection;
    std::future<void> served;  // Its destructor waits.
  };
  std::list<Peer> peers;
  while (true) {
    os::Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid() && errno == EINVAL) break;  // It was shut down.
    peers.remove_if([](const Peer& peer) {
      return peer.served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (!socket.valid()) continue;
    Peer& peer = peers.emplace_back(Peer{Connection(std::move(socket))});
    peer.served = std::async(std::launch::async, [this, &peer] {
      Serve(peer.connection).IgnoreError();
      peer.connection.Shutdown();
    });
  }
  for (const Peer& peer : peers) peer.connection.Shutdown();
}

absl::Status DiskServer::Serve(const Connection& peer) const {
  ASSIGN_OR_RETURN(const std::string method, peer.ReadField());
  ASSIGN_OR_RETURN(const std::string body, peer.ReadField());
  if (method != Connection::kOpenDisk) return peer.Answer(controller_(method, body));
  const absl::StatusOr<std::string> size = SizeOf(backend_, body);
  RETURN_IF_ERROR(peer.Answer(size));
  return size.ok() ? ServeBlocks(peer, body) : size.status();
}

// It offers no flush, so the kernel takes each write that is answered for durable.
absl::Status DiskServer::ServeBlocks(const Connection& peer, const std::string& device) const {
  while (true) {
    nbd_request request = {};
    ASSIGN_OR_RETURN(const std::string head, peer.Read(sizeof request));
    std::memcpy(&request, head.data(), sizeof request);
    const uint32_t type = be32toh(request.type);
    const uint32_t length = be32toh(request.len);
    const bool write = type == NBD_CMD_WRITE;
    if (be32toh(request.magic) != NBD_REQUEST_MAGIC || length > kLargestRequest ||
        (!write && type != NBD_CMD_READ)) {
      return absl::OkStatus();  // NBD_CMD_DISC is among these.
    }
    ASSIGN_OR_RETURN(std::string bytes, write ? peer.Read(length) : std::string(length, '\0'));
    const bool done =
        Transfer(backend_, device, write, static_cast<int64_t>(be64toh(request.from)), bytes).ok();
    nbd_reply reply = {.magic = htobe32(NBD_REPLY_MAGIC), .error = htobe32(done ? 0 : EIO)};
    std::memcpy(reply.handle, request.handle, sizeof reply.handle);
    if (write || !done) bytes.clear();
    RETURN_IF_ERROR(peer.Write(bytes.insert(0, reinterpret_cast<char*>(&reply), sizeof reply)));
  }
}

}  // namespace shim::sample
