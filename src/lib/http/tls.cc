#include "lib/http/tls.h"

#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <sys/stat.h>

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

absl::Status TlsContext::Load(const Tls& tls) {
  const std::string stamp = Stamp(tls);
  if (context_ && stamp == loaded_from_) return absl::OkStatus();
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
  return absl::OkStatus();
}

bool TlsContext::IsCurrent(const Tls& tls, const SSL* session) {
  const std::lock_guard lock(mutex_);
  return Load(tls).ok() && SSL_get_SSL_CTX(session) == context_.get();
}

absl::StatusOr<TlsSession> TlsContext::NewSession(const Tls& tls, const std::string& server_name) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Load(tls));
  TlsSession session(SSL_new(context_.get()), SSL_free);
  if (!session) return TlsError("cannot start TLS", absl::StatusCode::kInternal);
  // Asio's host_name_verification would not say that it is the name that is wrong.
  const char* name = server_name.c_str();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), name) == 1) return session;
  if (SSL_set1_host(session.get(), name) != 1) return TlsError("bad server name");
  SSL_set_tlsext_host_name(session.get(), name);
  return session;
}

}  // namespace shim::http
