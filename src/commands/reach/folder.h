#pragma once

#include <memory>

#include "proxy/admin/client.h"
#include "proxy/trace/reader.h"

// How a command gets to the shims: directly on this host, and through the engine on any other.
namespace shim::reach {

// A trace's next entry, or nothing at its end. Asking again later gives what has been added.
using TraceSource = std::function<absl::StatusOr<std::optional<trace::Entry>>()>;

// The state folder of a plugin's shim on one node. Two shims share it during an update.
class Folder {
 public:
  virtual ~Folder() = default;

  // One for each shim that runs. NOT_FOUND if the plugin there has no shim.
  virtual absl::StatusOr<std::vector<admin::Client>> Clients() const = 0;
  // For when none answers. `no_answer` is the error of one that listens.
  virtual absl::StatusOr<api::Report> ReadLedger(const std::string& no_answer) const = 0;
  // `name` is as its shim reports it. NOT_FOUND if there is no such file.
  virtual absl::StatusOr<TraceSource> OpenTrace(const std::string& name,
                                                trace::Filter filter) const = 0;

  // On its own host. Of a remote one, it is known once it has answered.
  virtual std::string path() const = 0;

  // What the engine calls its plugin and its node. Both are empty for a folder of this host.
  std::string plugin;
  std::string node;

  bool remote() const { return !node.empty(); }
};

using Folders = std::vector<std::shared_ptr<const Folder>>;

std::shared_ptr<const Folder> LocalFolder(std::string path);

// NOT_FOUND if there is no such file.
absl::StatusOr<TraceSource> OpenTraceFile(const std::string& path, trace::Filter filter);

}  // namespace shim::reach
