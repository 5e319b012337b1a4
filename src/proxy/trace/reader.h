#pragma once

#include <deque>
#include <set>
#include <string>

#include "lib/os/descriptor.h"
#include "proxy/trace/entry.h"

namespace shim::trace {

// An entry must pass every part that is set.
struct Filter {
  std::set<std::string> volumes;  // IDs and names.
  std::set<std::string> methods;
  std::set<std::string> nodes;  // CSI node IDs.
  bool on_own_node = false;     // `nodes` has the shim's own, where all its node calls happen.
  absl::Time since = absl::InfinitePast();
  absl::Time until = absl::InfiniteFuture();
  bool errors = false;

  bool Passes(const Entry& entry) const;
  // The same, but it learns a name's ID from its create. So a name finds the whole life of a volume
  // that has been deleted since.
  bool Follows(const Entry& entry);
};

// Reads a trace from its oldest file on, skipping lines that are torn or garbled.
class Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}

  // Nothing at the end. Asking again later gives what has been added, across any rotation.
  std::optional<Entry> Next();

 private:
  bool Fill();
  void OpenNewerFiles();
  std::deque<os::Descriptor> FindNewerFiles() const;

  std::string path_;
  std::deque<os::Descriptor> files_;  // The one being read, then newer ones.
  std::string buffer_;
  size_t at_ = 0;
};

}  // namespace shim::trace
