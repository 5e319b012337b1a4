#include "proxy/csi/secrets_file.h"

#include <absl/synchronization/notification.h>
#include <sys/stat.h>

#include <array>
#include <mutex>
#include <thread>

namespace shim::csi {

struct SecretsFile::State {
  void Refresh() {
    struct stat file {};
    stat(path.c_str(), &file);  // A missing file has version zero.
    const std::array<int64_t, 4> now = {static_cast<int64_t>(file.st_ino), file.st_size,
                                        file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    if (std::exchange(version, now) == now) return;
    absl::StatusOr<config::Secrets> read = config::ReadSecrets(path);
    const std::lock_guard lock(mutex);
    health = read.status();
    if (read.ok()) contents = std::make_shared<config::Secrets>(*std::move(read));
  }

  std::string path;
  std::array<int64_t, 4> version{-1};
  absl::Notification closed;
  std::mutex mutex;  // For these two.
  std::shared_ptr<const config::Secrets> contents = std::make_shared<config::Secrets>();
  absl::Status health;
};

SecretsFile::SecretsFile(std::string path) : state_(std::make_shared<State>()) {
  if (path.empty()) return;
  state_->path = std::move(path);
  state_->Refresh();
  // Nothing waits for its end, since it may hang.
  std::thread([state = state_] {
    while (!state->closed.WaitForNotificationWithTimeout(absl::Milliseconds(500))) state->Refresh();
  }).detach();
}

SecretsFile::~SecretsFile() { state_->closed.Notify(); }

std::shared_ptr<const config::Secrets> SecretsFile::contents() const {
  const std::lock_guard lock(state_->mutex);
  return state_->contents;
}

absl::Status SecretsFile::health() const {
  const std::lock_guard lock(state_->mutex);
  return state_->health;
}

}  // namespace shim::csi
