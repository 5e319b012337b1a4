#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "command.h"
#include "proxy/admin/client.h"
#include "version.h"

namespace shim {
namespace {

void Declare(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary);
  if (command.hidden) parser->group("");
  for (const Option& option : command.options) {
    if (option.value.empty() && option.name.starts_with("-")) {
      parser->add_flag(option.name)->description(option.help)->disable_flag_override();
      continue;
    }
    CLI::Option* parsed = parser->add_option(option.name)->description(option.help);
    parsed->type_name(option.value)->required(option.count == kRequired);
    if (option.count != kRepeats) continue;
    parsed->take_all();
    if (!option.name.starts_with("-")) parsed->expected(1, -1)->allow_extra_args();
  }
  std::string footer;
  if (!command.after_dashes.empty()) footer = "After --: " + command.after_dashes + "\n\n";
  if (!command.examples.empty()) footer += "Examples:";
  for (const std::string& example : command.examples) footer += "\n  " + example;
  parser->footer(footer);
}

int Main(std::vector<std::string> words) {
  admin::Client::SetOwnVersion(Version());
  CLI::App app("A proxy that gives any CSI plugin ordered calls, and frees unused volumes.",
               "csi-shim");
  app.set_version_flag("--version", "csi-shim " + Version());
  for (const auto& [name, command] : Commands()) Declare(app, command);
  if (words.empty()) {
    std::cerr << app.help();
    return 2;
  }

  Arguments arguments;
  const auto command = Commands().find(words.front());
  if (command == Commands().end() && !words.front().starts_with("-")) {
    return Exit(absl::InvalidArgumentError("unknown command \"" + words.front() +
                                           "\": see csi-shim --help"));
  }
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (command != Commands().end() && !command->second.after_dashes.empty() &&
      dashes != words.end()) {
    arguments.after_dashes.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    std::reverse(words.begin(), words.end());  // The parser takes them from the back.
    app.require_subcommand(1, 1)->parse(words);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return Exit(absl::InvalidArgumentError(error.what()));
  }
  const CLI::App* parser = app.get_subcommands().front();
  const Command& chosen = Commands().at(parser->get_name());
  for (const Option& option : chosen.options) {
    const CLI::Option* parsed = parser->get_option(option.name);
    if (parsed->count() > 0) arguments.given[option.name] = parsed->results();
  }
  return chosen.run(arguments);
}

}  // namespace
}  // namespace shim

int main(int argc, char** argv) { return shim::Main({argv + 1, argv + argc}); }
