#include "commands/wrap/loopback_registry.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sched.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <future>
#include <list>
#include <thread>

#include "lib/base/status.h"
#include "lib/os/descriptor.h"

namespace shim::wrap {
namespace {

namespace asio = boost::asio;
namespace web = boost::beast::http;
using Tcp = asio::ip::tcp;
using Error = boost::system::error_code;

// One request for each connection.
absl::Status Answer(Tcp::socket& peer, const std::map<std::string, Blob>& blobs) {
  Error error;
  const tar::Sink send = [&](std::string_view bytes) {
    asio::write(peer, asio::buffer(bytes), error);
    return error ? absl::UnavailableError(error.message()) : absl::OkStatus();
  };
  boost::beast::flat_buffer buffer;
  web::request<web::empty_body> request;
  web::read(peer, buffer, request, error);
  const std::string target(request.target());
  const auto found = blobs.find(target.substr(target.rfind('/') + 1));
  // Docker tries TLS first, and this reply makes it go on without.
  if (error || found == blobs.end())
    return send("HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
  const Blob& blob = found->second;
  RETURN_IF_ERROR(send(absl::StrCat(
      "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: ", blob.media_type,
      "\r\nContent-Length: ", blob.size, "\r\nDocker-Content-Digest: ", blob.digest, "\r\n\r\n")));
  return request.method() == web::verb::head ? absl::OkStatus() : blob.write(send);
}

// Moves the calling thread.
absl::Status EnterNetworkOf(const std::string& process) {
  if (process == "self") return absl::OkStatus();
  ASSIGN_OR_RETURN(const os::Descriptor network,
                   os::Open("/proc/" + process + "/ns/net", O_RDONLY));
  if (setns(network.get(), CLONE_NEWNET) != 0) return os::Error("cannot enter dockerd's network");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Blob> Blob::Of(std::string media_type, Writer write) {
  Blob blob{std::move(media_type), std::move(write)};
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) != 1)
    return absl::InternalError("OpenSSL has no SHA-256");
  RETURN_IF_ERROR(blob.write([&](std::string_view piece) {
    blob.size += std::ssize(piece);
    EVP_DigestUpdate(hash.get(), piece.data(), piece.size());
    return absl::OkStatus();
  }));
  std::string sum(32, '\0');
  EVP_DigestFinal_ex(hash.get(), reinterpret_cast<unsigned char*>(sum.data()), nullptr);
  blob.digest = "sha256:" + absl::BytesToHexString(sum);
  return blob;
}

absl::StatusOr<Blob> Blob::OfText(std::string media_type, std::string text) {
  return Of(std::move(media_type),
            [text = std::move(text)](const tar::Sink& sink) { return sink(text); });
}

struct LoopbackRegistry::State {
  absl::Status Listen(const std::string& process) {
    RETURN_IF_ERROR(EnterNetworkOf(process));
    try {
      acceptor = Tcp::acceptor(io, Tcp::endpoint(asio::ip::address_v4::loopback(), 0));
      port = acceptor.local_endpoint().port();
    } catch (const boost::system::system_error& error) {
      return absl::UnavailableError("cannot listen on 127.0.0.1: " + error.code().message());
    }
    return absl::OkStatus();
  }

  void Serve() {
    std::list<Tcp::socket> peers;
    std::list<std::jthread> answers;
    for (Error error;;) {
      Tcp::socket& peer = peers.emplace_back(acceptor.accept(error));
      if (error) break;
      answers.emplace_back([this, &peer] {
        Answer(peer, blobs).IgnoreError();  // Docker reports a blob that breaks off.
        shutdown(peer.native_handle(), SHUT_WR);
      });
    }
    for (Tcp::socket& peer : peers) shutdown(peer.native_handle(), SHUT_RDWR);
  }

  std::map<std::string, Blob> blobs;
  asio::io_context io;
  Tcp::acceptor acceptor{io};
  int port = 0;
  std::jthread thread;
};

LoopbackRegistry::LoopbackRegistry() : state_(std::make_unique<State>()) {}

LoopbackRegistry::~LoopbackRegistry() { shutdown(state_->acceptor.native_handle(), SHUT_RDWR); }

absl::StatusOr<std::unique_ptr<LoopbackRegistry>> LoopbackRegistry::Start(
    std::map<std::string, Blob> blobs, const std::string& process) {
  std::unique_ptr<LoopbackRegistry> registry(new LoopbackRegistry);
  State& state = *registry->state_;
  state.blobs = std::move(blobs);
  RETURN_IF_ERROR(std::async(std::launch::async, &State::Listen, &state, process).get());
  state.thread = std::jthread(&State::Serve, &state);
  return registry;
}

std::string LoopbackRegistry::address() const { return absl::StrCat("127.0.0.1:", state_->port); }

}  // namespace shim::wrap
