#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shim {

enum Count { kOptional, kRequired, kRepeats };

// "--name VALUE", a switch if `value` is empty, or an operand if the name has no dashes.
struct Option {
  std::string name;
  std::string value;
  std::string help;
  Count count = kOptional;
  std::string completes;  // For bash: words between "|", or kVolumes.
};

inline constexpr char kVolumes[] = "VOLUME";

// What the user typed, by option name as it was declared.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;
  std::vector<std::string> after_dashes;

  bool Has(const std::string& name) const { return given.contains(name); }
  std::optional<std::string> Find(const std::string& name) const;
  std::string Get(const std::string& name, const std::string& fallback = "") const;
  std::vector<std::string> All(const std::string& name) const;
  // Of an option that repeats and takes KEY=VALUE.
  absl::StatusOr<std::map<std::string, std::string>> Pairs(const std::string& name) const;
};

// Commands are plain data, so that the slow-to-compile parser stays in one file.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::string after_dashes;  // What may follow "--"; empty if nothing may.
  std::vector<std::string> examples;
  bool hidden = false;
  std::function<int(const Arguments&)> run;  // Returns the exit status.
};

// Each command's file calls this once, to initialise a constant.
bool Register(Command command);
const std::map<std::string, Command>& Commands();

// Prints an error's one line and gives its exit status: 2 for INVALID_ARGUMENT, which stands for a
// wrong call or configuration, and 1 for any other.
int Exit(const absl::Status& status);

}  // namespace shim
