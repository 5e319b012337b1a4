#include "lib/http/tls.h"

#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <vector>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::http {
namespace {

absl::Status TlsError(const std::string& what,
                      absl::StatusCode code = absl::StatusCode::kPermissionDenied) {
  const unsigned long error = ERR_get_error();
  const char* reason =
      ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
  ERR_clear_error();
  return {code, absl::StrCat(what, ": ", reason == nullptr ? "unknown error" : reason)};
}

// OpenSSL reads and writes memory here, so that all waiting stays with the plain connection.
class TlsConnection : public Connection {
 public:
  TlsConnection(std::unique_ptr<Connection> plain, SSL_CTX* context)
      : plain_(std::move(plain)), ssl_(SSL_new(context), SSL_free) {
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }

  absl::Status Handshake(const std::string& name) {
    X509_VERIFY_PARAM* wanted = SSL_get0_param(ssl_.get());
    if (X509_VERIFY_PARAM_set1_ip_asc(wanted, name.c_str()) != 1) {
      if (X509_VERIFY_PARAM_set1_host(wanted, name.data(), name.size()) != 1) {
        return TlsError("bad server name");
      }
      SSL_set_tlsext_host_name(ssl_.get(), name.c_str());
    }
    const absl::StatusOr<size_t> done = Drive([&] { return SSL_connect(ssl_.get()); });
    if (done.ok() && *done > 0) return absl::OkStatus();
    if (done.ok()) return absl::UnavailableError("closed during the TLS handshake");
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK || !absl::IsPermissionDenied(done.status())) return done.status();
    return absl::PermissionDeniedError(absl::StrCat("the certificate is not trusted for ", name,
                                                    ": ", X509_verify_cert_error_string(verdict)));
  }

  absl::StatusOr<size_t> Read(std::span<char> into) override {
    return Drive([&] { return SSL_read(ssl_.get(), into.data(), static_cast<int>(into.size())); });
  }

  absl::Status Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const auto size = static_cast<int>(std::min(bytes.size(), buffer_.size()));
      ASSIGN_OR_RETURN(const size_t count,
                       Drive([&] { return SSL_write(ssl_.get(), bytes.data(), size); }));
      if (count == 0) return absl::UnavailableError("closed during the request");
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }

 private:
  // Repeats `step` until it has the bytes that it needs. 0 means that the peer has closed.
  template <typename Step>
  absl::StatusOr<size_t> Drive(const Step& step) {
    while (true) {
      ERR_clear_error();
      const int result = step();
      const int error = SSL_get_error(ssl_.get(), result);
      if (error == SSL_ERROR_ZERO_RETURN) return 0;
      if (result <= 0 && error != SSL_ERROR_WANT_READ) return TlsError("TLS failed");
      RETURN_IF_ERROR(Flush());
      if (result > 0) return result;
      ASSIGN_OR_RETURN(const size_t count, plain_->Read(buffer_));
      if (count == 0) return 0;
      BIO_write(SSL_get_rbio(ssl_.get()), buffer_.data(), static_cast<int>(count));
    }
  }

  absl::Status Flush() {
    while (true) {
      const int count =
          BIO_read(SSL_get_wbio(ssl_.get()), buffer_.data(), static_cast<int>(buffer_.size()));
      if (count <= 0) return absl::OkStatus();
      RETURN_IF_ERROR(plain_->Write({buffer_.data(), static_cast<size_t>(count)}));
    }
  }

  std::unique_ptr<Connection> plain_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::array<char, 16384> buffer_{};
};

std::vector<std::string> AuthorityFiles(const Tls& tls) {
  std::vector<std::string> files;
  if (!tls.ca_file.empty()) files.push_back(tls.ca_file);
  if (tls.ca_folder.empty()) return files;
  for (const std::string& name : os::List(tls.ca_folder)) {
    files.push_back(absl::StrCat(tls.ca_folder, "/", name));
  }
  return files;
}

// Differs whenever one of the files does.
std::string Stamp(const Tls& tls) {
  std::vector<std::string> files = AuthorityFiles(tls);
  files.insert(files.end(), {tls.certificate_file, tls.key_file});
  std::string stamp;
  for (const std::string& file : files) {
    struct stat info {};
    stat(file.c_str(), &info);
    absl::StrAppend(&stamp, info.st_ino, " ", info.st_size, " ", info.st_ctim.tv_sec, " ",
                    info.st_ctim.tv_nsec, "\n");
  }
  return stamp;
}

absl::Status LoadAuthorities(const Tls& tls, SSL_CTX* context) {
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  if (tls.ca_file.empty() && tls.ca_folder.empty()) {
    SSL_CTX_set_default_verify_paths(context);
    // The built-in paths are Debian's, and the image may be another system's.
    for (const char* bundle :
         {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
      SSL_CTX_load_verify_file(context, bundle);
    }
    return absl::OkStatus();
  }
  for (const std::string& file : AuthorityFiles(tls)) {
    // A folder may hold other files too.
    if (SSL_CTX_load_verify_file(context, file.c_str()) != 1 && file == tls.ca_file) {
      return TlsError("cannot read the authority " + file);
    }
  }
  return absl::OkStatus();
}

absl::Status LoadIdentity(const Tls& tls, SSL_CTX* context) {
  // An encrypted key fails, where OpenSSL would ask the terminal for its password.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, tls.certificate_file.c_str()) != 1) {
    return TlsError("cannot read the client certificate " + tls.certificate_file);
  }
  if (SSL_CTX_use_PrivateKey_file(context, tls.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return TlsError("cannot use the client key " + tls.key_file);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<SSL_CTX>> TlsDialer::Context(const Tls& tls) {
  const std::lock_guard lock(mutex_);
  const std::string stamp = Stamp(tls);
  if (context_ && stamp == loaded_from_) return context_;
  // The image's openssl.cnf is for another OpenSSL. Other threads may still be here at exit.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
  ERR_clear_error();
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return TlsError("cannot start TLS", absl::StatusCode::kInternal);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  if (tls.verify) RETURN_IF_ERROR(LoadAuthorities(tls, context.get()));
  ERR_clear_error();
  if (!tls.certificate_file.empty() || !tls.key_file.empty()) {
    RETURN_IF_ERROR(LoadIdentity(tls, context.get()));
  }
  loaded_from_ = stamp;
  context_ = context;
  return context_;
}

absl::StatusOr<std::unique_ptr<Connection>> TlsDialer::Handshake(std::unique_ptr<Connection> plain,
                                                                 const Tls& tls,
                                                                 const std::string& host) {
  ASSIGN_OR_RETURN(const std::shared_ptr<SSL_CTX> context, Context(tls));
  auto connection = std::make_unique<TlsConnection>(std::move(plain), context.get());
  RETURN_IF_ERROR(connection->Handshake(tls.server_name.empty() ? host : tls.server_name));
  return connection;
}

}  // namespace shim::http
