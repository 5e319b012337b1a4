#include "engines/nomad/mount_notes.h"

namespace shim::nomad {

MountNotes::Errors MountNotes::Wanted() const {
  Errors wanted;
  for (const auto& [id, volume] : ledger_.volumes()) {
    if (core::LevelOf(volume) >= core::Level::kStaged) wanted[id];
  }
  for (const std::string& id : mounting_) wanted[id];
  for (const core::FailingCall& call : history_.Failures()) {
    if (core::IsNodeCall(call.method) && call.lasting && wanted.contains(call.volume_id))
      wanted[call.volume_id] = call.error;
  }
  return wanted;
}

// A write that failed may land late, so each round starts from what Nomad has.
async::Task<absl::Status> MountNotes::Write(std::string node, bool complete) {
  const Paths paths = link_.paths();
  auto stored = co_await link_.api.Variables(paths.Mounts(node));
  if (!stored.ok()) co_return stored.status();
  const Errors wanted = Wanted();
  for (const auto& [id, error] : wanted) {
    const std::string path = paths.Mount(id, node);
    const auto found = stored->extract(path);
    if (found && Has(id) && written_.at(id) == error) continue;
    const Mount mount = {id, node, link_.own_node_id, error};
    const uint64_t expected = found ? found.mapped() : 0;
    const auto index = co_await link_.api.WriteVariable(path, Encode(mount), expected);
    if (!index.ok()) co_return index.status();
    written_[id] = error;
  }
  // Before the deletes, so that a stage which comes meanwhile waits for a new note.
  std::erase_if(written_, [&](const auto& note) { return !wanted.contains(note.first); });
  for (const auto& [path, index] : *stored) {
    const auto is_it = [&, &note = path](const auto& volume) {
      return paths.Mount(volume.first, node) == note;
    };
    if (!complete && std::ranges::none_of(ledger_.volumes(), is_it)) continue;
    const absl::Status deleted = co_await link_.api.DeleteVariable(path, index);
    if (!deleted.ok()) co_return deleted;
  }
  co_return absl::OkStatus();
}

}  // namespace shim::nomad
