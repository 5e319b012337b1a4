#include "engines/nomad/watcher.h"

#include <algorithm>

#include "lib/base/text.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kShortestOutage = absl::Seconds(10);  // That Nomad notices.
constexpr absl::Duration kLongestRound = absl::Seconds(30);

// False if the claims have to be read again.
bool CarryOver(const VolumeState& before, const std::map<std::string, Allocation>& live,
               Volume& volume) {
  const auto same = std::ranges::find_if(before.registrations, [&](const Volume& old) {
    return old.name == volume.name && old.modified == volume.modified;
  });
  if (same == before.registrations.end()) return false;
  volume.claims = same->claims;
  volume.has_mount_flags = same->has_mount_flags;
  for (Allocation& claim : volume.claims) {
    const auto now = live.find(claim.id);
    if (now != live.end()) {
      claim = now->second;
    } else if (!claim.ended) {
      return false;
    }
  }
  return true;
}

const Volume* Earlier(const ClusterView& view, const Volume& volume) {
  const std::vector<Volume>& known = view.Of(volume.csi_id).registrations;
  const auto same = std::ranges::find(known, volume.name, &Volume::name);
  return same == known.end() ? nullptr : &*same;
}

// A shim that has started since may never have seen the CSI ID of a node that is down.
void RecallCsiIds(ClusterView& view) {
  for (const auto& [id, state] : view.volumes) {
    for (const Mount& mount : state.mounts) {
      const auto node = view.nodes.find(mount.node_id);
      if (node != view.nodes.end() && node->second.status != Node::Status::kReady &&
          node->second.csi_id.empty()) {
        node->second.csi_id = mount.node;
      }
    }
  }
}

}  // namespace

async::Task<> Watcher::Run() {
  while (!link_.operations.stopping) {
    const absl::Status status = co_await Poll();
    link_.Report(Need::kWatching, status);
    if (status.ok()) changed_.Notify();
    // The other half of the interval is spent in the blocking query.
    co_await async::Sleep(link_.deployment.watch_interval / (status.ok() ? 2 : 1));
  }
}

bool Watcher::IsFresh() const {
  return link_.Trouble(Need::kWatching).ok() &&
         link_.Now() - view_->asked < link_.deployment.watch_interval + kLongestRound;
}

Membership Watcher::MembershipOf(const Nodes& nodes, const std::string& declared_gone) const {
  return {nodes, link_.Now(), declared_gone};
}

async::Task<absl::Status> Watcher::Poll() {
  const auto view = std::make_shared<ClusterView>();
  view->asked = link_.Now();
  const Block block = {std::exchange(index_, 0), link_.deployment.watch_interval / 2};
  auto list = co_await link_.api.Volumes(link_.deployment.plugin, "", block);
  if (!list.ok()) co_return list.status();
  const absl::Status claims = co_await AddClaims(list->volumes);
  if (!claims.ok()) co_return claims;
  for (Volume& volume : list->volumes) {
    if (IsOwn(volume.name)) {
      view->own_volumes.push_back(volume.name);
    } else {
      // Nomad forgets the access mode with the last claim, which may end before the mount does.
      if (const Volume* before = volume.claimed ? nullptr : Earlier(*view_, volume)) {
        volume.one_writer = before->one_writer;
        volume.single_node = before->single_node;
      }
      VolumeState& state = view->volumes[volume.csi_id];
      state.registrations.push_back(std::move(volume));
    }
  }

  const absl::Status records = co_await AddRecords(*view);
  link_.Report(Need::kRecords, records);
  for (auto& [id, state] : view->volumes) state.id = id;

  auto nodes = co_await ListNodes(std::vector<std::string>());
  if (!nodes.ok()) co_return nodes.status();
  view->nodes = *std::move(nodes);
  RecallCsiIds(*view);
  view_ = view;
  first_seen_ = std::min(first_seen_, link_.Now());
  index_ = list->index;
  co_return absl::OkStatus();
}

// An allocation ends without a change to its volume, so both lists are needed.
async::Task<absl::Status> Watcher::AddClaims(std::vector<Volume>& volumes) {
  const auto claimed = [](const Volume& volume) { return volume.claimed; };
  if (std::ranges::none_of(volumes, claimed)) co_return absl::OkStatus();
  const auto allocations = co_await link_.api.LiveAllocations();
  if (!allocations.ok()) co_return allocations.status();
  std::map<std::string, Allocation> live;
  for (const Allocation& allocation : *allocations) live[allocation.id] = allocation;

  for (Volume& volume : volumes) {
    if (!volume.claimed || CarryOver(view_->Of(volume.csi_id), live, volume)) continue;
    const auto read = co_await link_.api.ReadVolume(volume.name);
    // Nomad's API cannot name a volume with a slash in its ID, which must not hide all others.
    if (!read.ok() && !absl::IsNotFound(read.status())) co_return read.status();
    volume.claims.clear();
    if (!read.ok() || !read->has_value()) continue;
    volume.claims = (*read)->claims;
    volume.has_mount_flags = (*read)->has_mount_flags;
  }
  co_return absl::OkStatus();
}

async::Task<absl::StatusOr<std::vector<Volume>>> Watcher::Registrations(std::string volume_id) {
  const auto list = co_await link_.api.Volumes(link_.deployment.plugin, volume_id, Block());
  if (!list.ok()) co_return list.status();
  std::set<VolumeName> names;
  for (const Volume& volume : list->volumes) names.insert(volume.name);
  // In case the list leaves one out.
  for (const Volume& volume : view_->Of(volume_id).registrations) names.insert(volume.name);

  std::vector<Volume> volumes;
  for (const VolumeName& name : names) {
    if (IsOwn(name)) continue;
    const auto read = co_await link_.api.ReadVolume(name);
    if (!read.ok()) co_return read.status();
    if (read->has_value() && (*read)->csi_id == volume_id) volumes.push_back(**read);
  }
  co_return volumes;
}

async::Task<absl::StatusOr<Nodes>> Watcher::ListNodes(std::vector<std::string> expected) {
  const std::shared_ptr<const ClusterView> before = view_;
  const auto list = co_await link_.api.Nodes();
  if (!list.ok()) co_return list.status();
  if (list->empty()) co_return absl::DataLossError("Nomad lists no node at all");

  Nodes nodes;
  std::set<std::string> unread(expected.begin(), expected.end());
  for (const auto& [id, node] : before->nodes) unread.insert(id);
  for (const Node& listed : *list) {
    const auto known = before->nodes.find(listed.id);
    if (known != before->nodes.end() && known->second.modified == listed.modified) {
      nodes.insert(*known);
      unread.erase(listed.id);
    } else {
      unread.insert(listed.id);
    }
  }
  for (const std::string& id : unread) {
    const auto read = co_await link_.api.ReadNode(id, link_.deployment.plugin, Block());
    if (!read.ok()) co_return read.status();
    if (!read->has_value()) continue;
    Node& node = nodes[id] = **read;
    const Node* old = before->nodes.contains(id) ? &before->nodes.at(id) : nullptr;
    // A node reports no CSI ID while its plugin or its agent restarts.
    node.csi_id_lost = node.csi_id.empty();
    if (old != nullptr && node.csi_id_lost) node.csi_id = old->csi_id;
    // A change that came while nobody looked may have been the node's return.
    const bool unseen =
        old != nullptr && old->modified != node.modified &&
        link_.Now() - before->asked > link_.deployment.watch_interval + kShortestOutage;
    if (old != nullptr && old->status == node.status && !unseen) {
      node.since = old->since;
    } else if (node.status != Node::Status::kReady || (old != nullptr && !old->csi_id.empty())) {
      node.since = link_.Now();
    }
  }
  co_return nodes;
}

template <typename Record>
async::Task<absl::StatusOr<std::vector<Record>>> Watcher::ReadRecords(
    std::string prefix, std::vector<Record> VolumeState::*kind,
    absl::StatusOr<Record> (*decode)(const Variable&)) {
  const std::shared_ptr<const ClusterView> before = view_;
  const auto list = co_await link_.api.Variables(prefix);
  if (!list.ok()) co_return list.status();
  // An index is that of one write, so it names one Variable.
  std::map<uint64_t, const Record*> known;
  for (const auto& [id, state] : before->volumes) {
    for (const Record& record : state.*kind) known[record.index] = &record;
  }

  std::vector<Record> records;
  for (const auto& [path, index] : *list) {
    if (const auto same = known.find(index); same != known.end()) {
      records.push_back(*same->second);
      continue;
    }
    const auto read = co_await link_.api.ReadVariable(path, Block());
    if (!read.ok()) co_return read.status();
    if (read->index == 0) continue;
    const absl::StatusOr<Record> record = decode(*read);
    unreadable_.Update(base::Within("the Variable " + path, record.status()));
    if (record.ok()) records.emplace_back(*record).seen = link_.Now();
  }
  co_return records;
}

async::Task<absl::StatusOr<std::vector<Attachment>>> Watcher::Attachments(
    const std::string& volume_id) {
  return ReadRecords(link_.paths().Attachments(volume_id), &VolumeState::attachments,
                     DecodeAttachment);
}

async::Task<absl::Status> Watcher::AddRecords(ClusterView& view) {
  unreadable_ = absl::OkStatus();
  const auto attachments = co_await ReadRecords(link_.paths().Attachments(),
                                                &VolumeState::attachments, DecodeAttachment);
  if (!attachments.ok()) co_return attachments.status();
  const auto mounts =
      co_await ReadRecords(link_.paths().Mounts(), &VolumeState::mounts, DecodeMount);
  if (!mounts.ok()) co_return mounts.status();
  const auto failovers =
      co_await ReadRecords(link_.paths().Failovers(), &VolumeState::failovers, DecodeFailover);
  if (!failovers.ok()) co_return failovers.status();
  for (const StoredFailover& one : *failovers) view.volumes[one.volume_id].failovers.push_back(one);
  for (const Attachment& one : *attachments) view.volumes[one.volume_id].attachments.push_back(one);
  for (const Mount& one : *mounts) view.volumes[one.volume_id].mounts.push_back(one);
  view.has_records = true;
  co_return unreadable_;
}

}  // namespace shim::nomad
