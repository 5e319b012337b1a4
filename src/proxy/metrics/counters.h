#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/model/report.h"
#include "core/ports/trace.h"

namespace shim::metrics {

// Counts the events on their way to the trace. It is safe on any thread. Every label comes
// from a fixed set of words, so its size does not grow with volumes or nodes.
class Counters : public core::Trace {
 public:
  explicit Counters(core::Trace& next) : next_(next) {}

  void Write(const core::Event& event) override;

  // For a call that is too routine for the trace.
  void Count(const core::Event& event);

  std::string Text() const;

 private:
  static constexpr std::array kSeconds = {0.001, 0.005, 0.025, 0.1,  0.5,   1.0,
                                          5.0,   15.0,  30.0,  60.0, 120.0, 600.0};
  struct Histogram {
    void Add(absl::Duration duration);

    std::array<int64_t, kSeconds.size() + 1> counts = {};
    double sum = 0;
  };
  using Histograms = std::map<std::string, Histogram>;  // By method.
  using Counts = std::map<std::vector<std::string>, int64_t>;

  static void Print(std::string& text, const char* name, const char* help, const Histograms& all);

  core::Trace& next_;
  mutable std::mutex mutex_;
  Counts calls_;
  Counts joins_;
  Counts drops_;
  Counts answers_;
  Counts releases_;
  Counts repairs_;
  int64_t forced_ = 0;
  // From zero, so that an alert sees the first.
  Counts failovers_ = {{{"detach"}, 0}, {{"fence-url"}, 0}, {{"operator"}, 0}, {{"time"}, 0}};
  absl::Duration last_failover_;
  Histograms latency_;
  Histograms queued_;
};

// What holds at present, in the same format.
std::string Gauges(const core::Report& report);

// Prometheus's text format.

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
