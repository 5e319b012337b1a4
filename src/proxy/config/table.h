#pragma once

#include <functional>
#include <string>
#include <vector>

#include "proxy/config/settings.h"

namespace shim::config {

using Setter = std::function<absl::Status(const std::string& text, Settings&)>;

struct Row {
  Description description;
  Setter set;
};

// Every setting, in the order of the reference.
const std::vector<Row>& Table();

}  // namespace shim::config
