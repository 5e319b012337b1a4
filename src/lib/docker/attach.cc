#include <endian.h>

#include <cstring>

#include "lib/base/status.h"
#include "lib/docker/client.h"

namespace shim::docker {
namespace {

// Each piece of output follows a header, whose second half is its size.
constexpr size_t kHeaderBytes = 8;

class Attached final : public http::Stream {
 public:
  explicit Attached(std::unique_ptr<http::Stream> raw) : raw_(std::move(raw)) {}

  absl::Status Write(std::string_view bytes, absl::Duration timeout) override {
    return raw_->Write(bytes, timeout);
  }

  absl::StatusOr<std::string> Read(absl::Duration timeout) override {
    ASSIGN_OR_RETURN(const std::string header, Take(kHeaderBytes, timeout));
    uint32_t size = 0;
    std::memcpy(&size, &header[kHeaderBytes - sizeof size], sizeof size);
    return Take(be32toh(size), timeout);
  }

 private:
  absl::StatusOr<std::string> Take(size_t count, absl::Duration timeout) {
    while (unread_.size() < count) {
      ASSIGN_OR_RETURN(const std::string more, raw_->Read(timeout));
      unread_ += more;
    }
    std::string taken = unread_.substr(0, count);
    unread_.erase(0, count);
    return taken;
  }

  const std::unique_ptr<http::Stream> raw_;
  std::string unread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<http::Stream>> Client::Attach(
    const std::string& container_id) const {
  std::unique_lock lock(shared_->mutex);
  const std::string target = "/v" + shared_->version + "/containers/" + http::Escape(container_id) +
                             "/attach?stream=1&stdin=1&stdout=1&stderr=1";
  lock.unlock();
  ASSIGN_OR_RETURN(auto raw, shared_->http.UpgradeToTcp({.method = "POST", .target = target}));
  return std::make_unique<Attached>(std::move(raw));
}

}  // namespace shim::docker
