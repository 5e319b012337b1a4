#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

// TOML as plain data, so that the slow-to-compile parser stays in one file.
namespace shim::config {

inline constexpr size_t kMaxFileBytes = 1 << 20;

struct Entry {
  enum class Kind { kString, kScalar, kList, kTable };  // A scalar is a number, boolean or date.

  std::string key;
  std::string place;  // "FILE:LINE"
  Kind kind = Kind::kTable;
  std::string text;
  std::vector<Entry> children;

  // The key in lower case with dashes, as the tables of valid keys have it.
  std::string Name() const;
  absl::Status Error(const std::string& what) const;
  absl::Status Unknown(const std::string& name, const std::vector<std::string>& valid) const;
  // A list of strings. One string counts as a list of one.
  absl::StatusOr<std::vector<std::string>> Strings() const;
};

// The parser's own words can quote the text, so a secret file's errors give only the place.
enum class Secrecy { kOpen, kSecret };

absl::StatusOr<Entry> ParseDocument(const std::string& bytes, const std::string& file_name,
                                    Secrecy secrecy = Secrecy::kOpen);

// Reads a file that the user named, of at most kMaxFileBytes.
absl::StatusOr<std::string> ReadConfigFile(const std::string& path);

}  // namespace shim::config
