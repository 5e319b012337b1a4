#include "proxy/csi/seal.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <initializer_list>
#include <memory>
#include <string_view>

namespace shim::csi {
namespace {

// A sealed answer is the nonce, the tag, and the answer under AES-256-GCM.
constexpr int kNonceBytes = 12;
constexpr int kTagBytes = 16;

const unsigned char* In(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* Out(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

// `purpose` keeps the hashes of one request apart.
std::string Sha256(const std::string& purpose, std::initializer_list<std::string_view> parts) {
  static const EVP_MD* const algorithm = [] {
    // The plugin's image may have an openssl.cnf that names modules which this binary cannot load.
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
    return EVP_MD_fetch(nullptr, "SHA256", nullptr);
  }();
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  std::string sum(32, '\0');
  bool ok = EVP_DigestInit_ex(hash.get(), algorithm, nullptr) == 1 &&
            EVP_DigestUpdate(hash.get(), purpose.c_str(), purpose.size() + 1) == 1;
  for (const std::string_view part : parts) {
    ok = ok && EVP_DigestUpdate(hash.get(), part.data(), part.size()) == 1;
  }
  // Only a lack of memory fails these, and going on would make different requests equal.
  if (!ok || EVP_DigestFinal_ex(hash.get(), Out(sum), nullptr) != 1) std::abort();
  return sum;
}

// In place. Encrypting writes `tag`, and decrypting checks it.
bool Gcm(bool encrypt, const std::string& key, const std::string& nonce, std::string& tag,
         std::string& text) {
  static const EVP_CIPHER* const algorithm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owned(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owned.get();
  int size = static_cast<int>(text.size());
  return EVP_CipherInit_ex(cipher, algorithm, nullptr, In(key), In(nonce), encrypt ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, Out(text), &size, In(text), size) == 1 &&
         (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, Out(tag)) == 1) &&
         EVP_CipherFinal_ex(cipher, Out(text), &size) == 1 &&
         (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, Out(tag)) == 1);
}

}  // namespace

std::string Digest(const std::string& method, const std::string& request) {
  return absl::BytesToHexString(Sha256("digest of " + method, {request}));
}

std::string Seal(const std::string& request, const std::string& answer) {
  const std::string key = Sha256("key", {request});
  // One request may get different answers, and those must not share a nonce.
  const std::string nonce = Sha256("nonce", {key, answer}).substr(0, kNonceBytes);
  std::string tag(kTagBytes, '\0');
  std::string text = answer;
  return Gcm(true, key, nonce, tag, text) ? nonce + tag + text : "";
}

std::optional<std::string> Unseal(const std::string& request, const std::string& sealed) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string tag = sealed.substr(kNonceBytes, kTagBytes);
  std::string text = sealed.substr(kNonceBytes + kTagBytes);
  if (!Gcm(false, Sha256("key", {request}), sealed.substr(0, kNonceBytes), tag, text)) {
    return std::nullopt;
  }
  return text;
}

}  // namespace shim::csi
