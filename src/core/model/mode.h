#pragma once

namespace shim::core {

// Of a repair: it is made, only traced, or left out.
enum class Mode { kOn, kReport, kOff };

}  // namespace shim::core
