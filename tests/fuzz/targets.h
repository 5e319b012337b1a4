#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

// What must hold for any input, beyond that nothing crashes.
#define MUST_HOLD(condition) ::shim::fuzz::MustHold((condition), #condition)

namespace shim::fuzz {

inline void MustHold(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", what);
  std::abort();
}

void Request(const std::string& input);
void EngineReply(const std::string& input);
void Config(const std::string& input);
void Socket(const std::string& input);
void Mounts(const std::string& input);
void Archive(const std::string& input);

}  // namespace shim::fuzz
