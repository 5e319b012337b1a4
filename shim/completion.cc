// Bash's completion. The program answers for each word, so the script is never stale.

#include <absl/strings/str_split.h>

#include <iostream>

#include "proxy/config/profile.h"
#include "state_options.h"

namespace shim {
namespace {

using Words = std::vector<std::string>;

constexpr char kScript[] = R"(_csi_shim() {
  local choice
  COMPREPLY=()
  while IFS= read -r choice; do
    printf -v choice %q "$choice"
    [[ $choice != "$2"* ]] || COMPREPLY+=("$choice")
  done < <(timeout 5 "$1" completion -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null </dev/null)
}
complete -o default -F _csi_shim csi-shim
)";

Words VolumeNames(Arguments typed) {
  typed.given["--local"];
  Words names;
  for (const inspect::Plugin& plugin :
       InventoryFor(typed).value_or(std::vector<inspect::Plugin>())) {
    for (const api::Volume* volume : plugin.AllVolumes()) names.push_back(inspect::NameOf(*volume));
  }
  return names;
}

// None where the shell's own file names are as good as any.
Words ValuesOf(const Option& option, const Arguments& typed) {
  if (option.name == kVolumes || option.value == kVolumes || option.completes == kVolumes)
    return VolumeNames(typed);
  if (option.value == "BOOL") return {"true", "false"};
  if (option.name == "--profile") {
    Words names = config::ProfileNames();
    names.emplace_back("none");
    return names;
  }
  const std::string& words = option.completes.empty() ? option.value : option.completes;
  return words.find('|') == std::string::npos ? Words() : Words(absl::StrSplit(words, '|'));
}

bool IsFlag(const Option& option) { return option.name.starts_with('-'); }

// `words` follow the command's name. The last is the one that is being typed.
Words ChoicesFor(const Command& command, const Words& words) {
  Arguments typed;
  const Option* awaited = nullptr;
  auto operand = std::ranges::find_if_not(command.options, IsFlag);
  for (auto word = words.begin(); word + 1 < words.end(); ++word) {
    if (*word == "=") continue;  // Bash makes three words of --flag=value.
    if (awaited != nullptr) {
      typed.given[std::exchange(awaited, nullptr)->name] = {*word};
    } else if (word->starts_with('-')) {
      const auto flag = std::ranges::find(command.options, *word, &Option::name);
      if (flag != command.options.end() && !flag->value.empty()) awaited = &*flag;
    } else if (operand != command.options.end() && operand->count != kRepeats) {
      operand = std::find_if_not(operand + 1, command.options.end(), IsFlag);
    }
  }
  if (awaited != nullptr) return ValuesOf(*awaited, typed);
  if (!words.back().starts_with('-'))
    return operand == command.options.end() ? Words() : ValuesOf(*operand, typed);
  Words flags = {"--help"};
  for (const Option& option : command.options) {
    if (IsFlag(option)) flags.push_back(option.name);
  }
  return flags;
}

Words ChoicesFor(const Words& words) {
  if (words.size() > 1) {
    const auto command = Commands().find(words.front());
    if (command == Commands().end()) return {};
    return ChoicesFor(command->second, {words.begin() + 1, words.end()});
  }
  Words names = {"--help", "--version"};
  for (const auto& [name, command] : Commands()) {
    if (!command.hidden) names.push_back(name);
  }
  return names;
}

int RunCompletion(const Arguments& arguments) {
  if (arguments.after_dashes.empty()) {
    std::cout << kScript;
    return 0;
  }
  for (const std::string& choice : ChoicesFor(arguments.after_dashes))
    inspect::Terminal(std::cout, /*colour=*/false).Line({choice});
  return 0;
}

const bool kCompletionRegistered = Register({.name = "completion",
                                             .after_dashes = "The words that are typed so far",
                                             .hidden = true,
                                             .run = RunCompletion});

}  // namespace
}  // namespace shim
