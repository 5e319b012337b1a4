#pragma once

#include "commands/wrap/plugin.h"
#include "commands/wrap/wrap.h"

// From what the user has asked for to the plugin that does it.
namespace shim::wrap {

// The request's SOURCE: a folder, an installed plugin or a local image.
absl::StatusOr<Source> ReadSource(const docker::Client& docker, const Request& request,
                                  const Console& console);

// Says what it wraps. `replaced` is the installed plugin whose place the new one takes, if any.
absl::StatusOr<Plugin> Wrap(const Source& source, const Request& request, const Source* replaced,
                            const std::string& host_root, const Console& console);

// What --replace or --undo would do on this node.
struct Replacement {
  static absl::StatusOr<Replacement> Plan(const docker::Client& docker, const Host& host,
                                          const Request& request, const Console& console);
  // In words, how `next` differs from a wrapped plugin. It has no setting's value.
  std::string Changes() const;

  Json old;  // As Docker describes it. NOT_FOUND if there is none.
  Source installed;
  std::optional<Plugin> next;  // None if the plugin is as asked already.
};

}  // namespace shim::wrap
