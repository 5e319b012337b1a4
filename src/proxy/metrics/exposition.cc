#include "proxy/metrics/exposition.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "lib/base/text.h"

namespace shim::metrics {

Family::Family(std::string& text, const std::string& name, const char* type, const char* help)
    : text_(text), name_("csi_shim_" + name) {
  absl::StrAppend(&text_, "# HELP ", name_, " ", help, "\n# TYPE ", name_, " ", type, "\n");
}

void Family::Add(const Labels& labels, double value, const char* suffix) {
  absl::StrAppend(&text_, name_, suffix);
  const char* before = "{";
  for (const auto& [key, label] : labels) {
    absl::StrAppend(&text_, std::exchange(before, ","), key, "=\"",
                    absl::StrReplaceAll(base::Printable(label), {{"\\", "\\\\"}, {"\"", "\\\""}}),
                    "\"");
  }
  absl::StrAppendFormat(&text_, "%s %.15g\n", labels.empty() ? "" : "}", value);
}

}  // namespace shim::metrics
