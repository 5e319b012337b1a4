#pragma once

#include "core/steward.h"

namespace shim::core {

// Pays the debts in the book: each volume that has one is tended until it has none.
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
