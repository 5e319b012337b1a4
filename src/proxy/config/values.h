#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <vector>

// Values as people write them. An error says what was expected, and leaves the place to the caller.
namespace shim::config {

// "90s", "1m30s", "2 min", "1d". A bare number other than 0 is refused: its unit would be a guess.
absl::StatusOr<absl::Duration> ParseDuration(const std::string& text);

// "1", "true", "Yes", "on" and their opposites.
absl::StatusOr<bool> ParseBool(const std::string& text);

// "4096", "8M", "8 MiB", "1.5gb". All units are powers of 1,024, as they are for Docker.
absl::StatusOr<int64_t> ParseSize(const std::string& text);

// The choice that takes the fewest edits to reach. `choices` must not be empty.
std::string Nearest(const std::string& word, const std::vector<std::string>& choices);

}  // namespace shim::config
