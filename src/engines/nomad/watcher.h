#pragma once

#include "engines/nomad/state/link.h"
#include "engines/nomad/state/view.h"

namespace shim::nomad {

// Follows Nomad's state with six lists a poll, and reads only what has changed. The view says
// where to look; whatever takes a volume from a node asks afresh first.
//
// It never uses the event stream: before Nomad 1.11.1, sending a volume there erases its secrets.
class Watcher {
 public:
  explicit Watcher(Link& link) : link_(link) {}

  async::Task<> Run();
  // Ends when the next poll has succeeded, or after `limit`.
  async::Task<> NextView(absl::Duration limit) { return changed_.Wait(limit); }

  std::shared_ptr<const ClusterView> view() const { return view_; }
  bool IsFresh() const;
  // When the first poll succeeded. Of what a node did before that, nothing is known.
  absl::Time first_seen() const { return first_seen_; }
  Membership MembershipOf(const Nodes& nodes, const std::string& declared_gone = "") const;

  // These ask Nomad now.
  async::Task<absl::StatusOr<std::vector<Volume>>> Registrations(std::string volume_id);
  // A node in `expected` is missing only if Nomad also denies it by name.
  async::Task<absl::StatusOr<Nodes>> ListNodes(std::vector<std::string> expected);
  async::Task<absl::StatusOr<std::vector<Attachment>>> Attachments(const std::string& volume_id);

 private:
  async::Task<absl::Status> Poll();
  async::Task<absl::Status> AddClaims(std::vector<Volume>& volumes);
  async::Task<absl::Status> AddRecords(ClusterView& view);
  template <typename Record>
  async::Task<absl::StatusOr<std::vector<Record>>> ReadRecords(
      std::string prefix, std::vector<Record> VolumeState::*kind,
      absl::StatusOr<Record> (*decode)(const Variable&));

  Link& link_;
  std::shared_ptr<const ClusterView> view_ = std::make_shared<ClusterView>();
  uint64_t index_ = 0;
  absl::Time first_seen_ = absl::InfiniteFuture();
  absl::Status unreadable_;  // The first record of this poll that could not be decoded.
  async::Signal changed_;
};

}  // namespace shim::nomad
