#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <utility>

#define RETURN_IF_ERROR(expression)                                      \
  do {                                                                   \
    if (absl::Status error_ = (expression); !error_.ok()) return error_; \
  } while (false)

#define SHIM_PASTE_(a, b) a##b
#define SHIM_PASTE(a, b) SHIM_PASTE_(a, b)

// ASSIGN_OR_RETURN(const int n, Parse(text));
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                              \
  auto SHIM_PASTE(result_, __LINE__) = (expression);                                      \
  if (!SHIM_PASTE(result_, __LINE__).ok()) return SHIM_PASTE(result_, __LINE__).status(); \
  target = *std::move(SHIM_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
