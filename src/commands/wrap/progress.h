#pragma once

#include <cstdint>
#include <ostream>
#include <string>

#include "lib/tar/tar.h"

namespace shim::wrap {

struct Console {
  std::ostream& out;
  std::ostream& progress;
  bool terminal = false;  // Whether `progress` is one.

  void Say(const std::string& line) const;
};

// Tells how far a long copy has come: in place on a terminal, else in a line for each 100 MiB.
class Progress {
 public:
  Progress(const Console& console, std::string what, int64_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  void Add(int64_t bytes);
  // The same tree, counted here as it is read.
  tar::Tree Counting(tar::Tree tree);

 private:
  const Console& console_;
  std::string what_;
  int64_t total_;
  int64_t done_ = 0;
  int64_t shown_ = 0;
};

}  // namespace shim::wrap
