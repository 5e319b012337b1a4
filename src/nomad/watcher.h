#pragma once

#include "nomad/link.h"
#include "nomad/view.h"

namespace shim::nomad {

// Follows Nomad's state with four lists a round, and reads only what has changed. The view says
// where to look; whatever takes a volume from a node asks afresh first.
//
// It never uses the event stream: before Nomad 1.11.1, sending a volume there erases its secrets.
class Watcher {
 public:
  explicit Watcher(Link& link) : link_(link) {}

  flow::Task<> Run();
  // Ends when the next round has succeeded, or after `limit`.
  flow::Task<> NextView(absl::Duration limit) { return changed_.Wait(limit); }

  std::shared_ptr<const View> view() const { return view_; }
  bool IsFresh() const;
  Roll RollOf(const Nodes& nodes, const std::string& declared_gone = "") const;

  // These ask Nomad now.
  flow::Task<absl::StatusOr<std::vector<Volume>>> Registrations(std::string volume_id);
  // A node in `expected` is missing only if Nomad also denies it by name.
  flow::Task<absl::StatusOr<Nodes>> ListNodes(std::vector<std::string> expected);
  flow::Task<absl::StatusOr<std::vector<Attachment>>> Attachments(std::string prefix);

 private:
  flow::Task<absl::Status> Look();
  flow::Task<absl::Status> AddClaims(std::vector<Volume>& volumes);

  Link& link_;
  std::shared_ptr<const View> view_ = std::make_shared<View>();
  uint64_t index_ = 0;
  flow::Signal changed_;
};

// Nomad's IDs of the nodes that a volume is claimed on or attached to.
std::vector<std::string> NodesOf(const Standing& standing);

}  // namespace shim::nomad
