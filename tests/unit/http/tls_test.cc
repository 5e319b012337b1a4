#include <gmock/gmock.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "lib/http/client.h"
#include "lib/os/file.h"

namespace shim::http {
namespace {

class TlsTest : public testing::Test {
 protected:
  void SetUp() override {
    signal(SIGPIPE, SIG_IGN);
    for (const char* name : {"server", "client", "stranger"}) MakeCertificate(name);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    ASSERT_EQ(listen(listener_.get(), 1), 0);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin_port);
  }

  void MakeCertificate(const std::string& name) const {
    const std::string command =
        "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=" + name +
        " -addext subjectAltName=IP:127.0.0.1,DNS:server.global.nomad -keyout " + Key(name) +
        " -out " + Certificate(name) + " 2>/dev/null";
    // NOLINTNEXTLINE(bugprone-command-processor): every word is the test's own.
    ASSERT_EQ(system(command.c_str()), 0);
  }

  std::string Certificate(const std::string& name) const { return folder_ / (name + ".pem"); }
  std::string Key(const std::string& name) const { return folder_ / (name + ".key"); }

  Endpoint Mutual() const {
    return {.host = "127.0.0.1",
            .port = port_,
            .tls = Tls{.ca_file = Certificate("server"),
                       .certificate_file = Certificate("client"),
                       .key_file = Key("client")}};
  }

  // One request, to a server that wants the client's certificate.
  absl::Status Ask(const Client& client) const {
    const std::jthread server([this] { ServeOnce(); });
    return client.Send({.target = "/"}).status();
  }

 private:
  void ServeOnce() const {
    const os::Descriptor peer(accept(listener_.get(), nullptr, nullptr));
    const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    SSL_CTX_use_certificate_chain_file(context.get(), Certificate("server").c_str());
    SSL_CTX_use_PrivateKey_file(context.get(), Key("server").c_str(), SSL_FILETYPE_PEM);
    SSL_CTX_load_verify_file(context.get(), Certificate("client").c_str());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    const std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
    SSL_set_fd(ssl.get(), peer.get());
    std::array<char, 4096> request{};
    if (SSL_accept(ssl.get()) != 1 || SSL_read(ssl.get(), request.data(), 4096) <= 0) return;
    constexpr std::string_view kReply = "HTTP/1.1 204 No Content\r\n\r\n";
    SSL_write(ssl.get(), kReply.data(), kReply.size());
  }

  os::TemporaryFolder folder_ = *os::TemporaryFolder::Make();
  os::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int port_ = 0;
};

TEST_F(TlsTest, BothSidesMustBeKnown) {
  Endpoint endpoint = Mutual();
  EXPECT_EQ(Ask(Client(endpoint)), absl::OkStatus());
  endpoint.tls->certificate_file = endpoint.tls->key_file = "";
  EXPECT_FALSE(Ask(Client(endpoint)).ok());
  for (const std::string& authority : {Certificate("stranger"), std::string()}) {
    endpoint = Mutual();
    endpoint.tls->ca_file = authority;
    EXPECT_THAT(Ask(Client(endpoint)).ToString(), testing::HasSubstr("certificate is not trusted"));
  }
}

TEST_F(TlsTest, TheNameMustMatch) {
  Endpoint endpoint = Mutual();
  endpoint.tls->server_name = "server.global.nomad";
  EXPECT_EQ(Ask(Client(endpoint)), absl::OkStatus());
  endpoint.tls->server_name = "client.global.nomad";
  EXPECT_THAT(Ask(Client(endpoint)).ToString(), testing::HasSubstr("hostname mismatch"));
}

TEST_F(TlsTest, RenewedCertificatesAreTakenUp) {
  const Client client(Mutual());
  EXPECT_EQ(Ask(client), absl::OkStatus());
  MakeCertificate("server");
  MakeCertificate("client");
  EXPECT_EQ(Ask(client), absl::OkStatus());
}

}  // namespace
}  // namespace shim::http
