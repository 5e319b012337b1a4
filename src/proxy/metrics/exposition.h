#pragma once

#include <string>
#include <utility>
#include <vector>

// Prometheus's text format.
namespace shim::metrics {

using Labels = std::vector<std::pair<const char*, std::string>>;

// Writes one metric's heading, and then its samples, to the end of `text`.
class Family {
 public:
  Family(std::string& text, const std::string& name, const char* type, const char* help);
  void Add(const Labels& labels, double value, const char* suffix = "");

 private:
  std::string& text_;
  std::string name_;
};

}  // namespace shim::metrics
