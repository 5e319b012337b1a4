#pragma once

#include "core/steward.h"

namespace shim::core {

// Pays the debts in the book, and settles its uncertain publishes by the mount table.
class Chores {
 public:
  explicit Chores(Steward& steward);

  void Consider(const std::string& volume_id);

 private:
  flow::Task<> Resume();
  flow::Task<> Tend(std::string volume_id);
  bool Owes(const std::string& volume_id) const;

  Steward& steward_;
  std::set<std::string> tended_;
};

}  // namespace shim::core
