#include "commands/copy/channel.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cstring>

#include "lib/os/descriptor.h"

namespace shim::copy {
namespace {

// A stranger that connects and says nothing must not keep the peer out.
constexpr timeval kHandshakeTime = {.tv_sec = 5};

unsigned GiveKey(SSL* ssl, unsigned char* into, unsigned room) {
  const auto& key = *static_cast<const std::string*>(SSL_get_app_data(ssl));
  if (key.size() > room) return 0;
  std::ranges::copy(key, into);
  return key.size();
}

// It takes the socket over. Null if the peer lacks the key.
std::shared_ptr<SSL> Handshake(BIO* socket, std::string key, bool server) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()),
                                                                  SSL_CTX_free);
  std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
  SSL_set_bio(ssl.get(), socket, socket);
  SSL_set_app_data(ssl.get(), &key);
  SSL_set_min_proto_version(ssl.get(), TLS1_3_VERSION);
  SSL_set_ciphersuites(ssl.get(), "TLS_AES_128_GCM_SHA256");
  SSL_set_num_tickets(ssl.get(), 0);
  // No authority is trusted, so no certificate can stand in for the key.
  if (!server) SSL_set_verify(ssl.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_psk_server_callback(ssl.get(), [](SSL* own, const char*, unsigned char* into,
                                            unsigned room) { return GiveKey(own, into, room); });
  SSL_set_psk_client_callback(ssl.get(), [](SSL* own, const char*, char* name, unsigned,
                                            unsigned char* into, unsigned room) {
    std::memcpy(name, "copy", sizeof("copy"));
    return GiveKey(own, into, room);
  });
  const auto wait_at_most = [&](const timeval& time) {
    setsockopt(SSL_get_fd(ssl.get()), SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time));
  };
  if (server) wait_at_most(kHandshakeTime);
  if ((server ? SSL_accept(ssl.get()) : SSL_connect(ssl.get())) != 1) return nullptr;
  wait_at_most({});
  return ssl;
}

absl::Status Broken() { return absl::AbortedError("the connection to the other task broke"); }

}  // namespace

absl::StatusOr<Channel> Channel::Accept(const std::string& host, const std::string& key,
                                        const std::function<void(const std::string&)>& on_port) {
  const std::unique_ptr<BIO, decltype(&BIO_free_all)> listener(
      BIO_new_accept((host + ":0").c_str()), BIO_free_all);
  if (BIO_do_accept(listener.get()) != 1) return os::Error("cannot listen on " + host);
  on_port(BIO_get_accept_port(listener.get()));
  while (BIO_do_accept(listener.get()) == 1) {
    if (auto ssl = Handshake(BIO_pop(listener.get()), key, /*server=*/true)) return Channel(ssl);
  }
  return os::Error("cannot accept the other task's connection");
}

absl::StatusOr<Channel> Channel::Connect(const std::string& address, const std::string& key) {
  BIO* socket = BIO_new_connect(address.c_str());
  if (BIO_do_connect(socket) != 1) {
    BIO_free_all(socket);
    return absl::UnavailableError("cannot reach the other task at " + address +
                                  "; no firewall may stand between their nodes");
  }
  if (auto ssl = Handshake(socket, key, /*server=*/false)) return Channel(ssl);
  return absl::PermissionDeniedError("what listens at " + address + " is not the other task");
}

absl::Status Channel::Write(std::string_view bytes) const {
  size_t written = 0;
  if (bytes.empty() || SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written) == 1)
    return absl::OkStatus();
  return Broken();
}

absl::StatusOr<std::string_view> Channel::Read(size_t size) {
  if (buffer_.size() < size) buffer_.resize(size);
  for (size_t have = 0, got = 0; have < size; have += got) {
    if (SSL_read_ex(ssl_.get(), &buffer_[have], size - have, &got) != 1) return Broken();
  }
  return std::string_view(buffer_.data(), size);
}

}  // namespace shim::copy
