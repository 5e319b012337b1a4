#pragma once

#include <functional>
#include <memory>

#include "models/machine.h"

namespace shim::sim {

// One line of a scenario: "> verb word key=value".
struct Command {
  std::string verb;
  std::vector<std::string> words;
  std::map<std::string, std::string> values;

  std::string Word(size_t index) const { return index < words.size() ? words[index] : ""; }
  bool Has(const std::string& word) const;
  std::string Value(const std::string& key, const std::string& fallback = "") const;
  absl::Duration Span(const std::string& key, absl::Duration fallback) const;
};

// The engine of one scenario. The runner itself knows the commands for the plugin, the time and the
// machines.
class Fixture {
 public:
  virtual ~Fixture() = default;
  // False if it does not know the command.
  virtual bool Do(const Command& command) = 0;
  // Null if there is none. An empty name is the first, or the one that leads.
  virtual Machine* FindMachine(const std::string& name) = 0;
};

// A scenario's first command is "start NAME", with switches.
using FixtureMaker =
    std::function<std::unique_ptr<Fixture>(Sim&, Storage&, const core::Policy&, const Command&)>;
bool RegisterFixture(const std::string& name, FixtureMaker maker);

// The scenario with fresh output under each command.
std::string Play(const std::string& scenario);

}  // namespace shim::sim
