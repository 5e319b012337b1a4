#pragma once

#include "core/steward.h"

namespace shim::core {

// Pays the debts in the book, and settles its uncertain publishes by the mount table.
class CleanupLoop {
 public:
  explicit CleanupLoop(Steward& steward);

  void Consider(const std::string& volume_id);

 private:
  async::Task<> Resume();
  async::Task<> Tend(std::string volume_id);
  bool Owes(const std::string& volume_id) const;

  Steward& steward_;
  std::set<std::string> tended_;
};

}  // namespace shim::core
