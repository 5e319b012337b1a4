#pragma once

#include <functional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "core/model/policy.h"
#include "core/model/records.h"
#include "core/ports/host.h"
#include "core/ports/world.h"
#include "lib/async/future.h"

namespace shim::core {

struct Policy;

// The ledger's contents in memory, where decisions read them. Every edit is written behind, and
// edits that come together share one write. A ledger in trouble never holds up an edit.
class Ledger {
 public:
  using Volumes = std::unordered_map<std::string, Volume>;

  Ledger(const World& world, const Policy& policy);

  absl::Time Now() const { return world_.executor.Now(); }
  absl::Time WallClock() const { return world_.host.WallClock(); }

  const Volumes& volumes() const { return volumes_; }
  const Volume* Find(const std::string& id) const;
  const Step* Find(const std::string& id, Level level, const std::string& place) const;
  // Copies, so that the caller may wait or edit while it goes through them.
  std::vector<Step> Steps(const std::string& id, Level level) const;
  // Makes the record if there is none. The reference must not be kept across a wait.
  Volume& Edit(const std::string& id);
  void Put(const std::string& id, Step step);
  void Drop(const std::string& id, Level level, const std::string& place);
  void Erase(const std::string& id);
  // Erases the volumes that hold no step, and that `is_over` chooses.
  void EraseIdle(const std::function<bool(const Volume&)>& is_over);

  const std::map<std::string, Creation>& creations() const { return creations_; }
  const Creation* FindCreation(const std::string& name) const;
  void Put(Creation creation);
  void EraseCreation(const std::string& name);

  // What this shim knows of attaches and creates is from now on only hearsay.
  void AnotherControllerMayHaveActed();
  absl::Time sole_controller_since() const { return sole_controller_since_; }

  // Wait for the first attempt to read the ledger, and for the edits so far to be written. Both
  // give up at once on a ledger in trouble, and after kPatience on a slow one.
  async::Task<> Read();
  async::Task<> Commit(bool sync);
  static constexpr absl::Duration kPatience = absl::Seconds(2);

  // Why the ledger is not being kept; OK while it is.
  const absl::Status& trouble() const { return trouble_; }
  bool IsKept() const { return open_ && trouble_.ok(); }

  // The last run lost some of its edits, so a stored note may be out of date.
  bool was_behind() const { return was_behind_; }

  // Resolves once the stored records have been taken in.
  async::Future<> opened() const { return opened_; }

 private:
  template <typename T>
  friend class Notes;

  void Note(const std::string& key, const std::optional<std::string>& value);
  async::Task<> Run();
  async::Task<> Await(uint64_t write);
  void TakeIn(const Records& records);
  Changes TakeChanges();
  void PutBack(const Changes& changes, bool everything);
  void SetTrouble(const absl::Status& status);
  bool IsDirty() const;

  World world_;
  const Policy& policy_;
  Volumes volumes_;
  std::map<std::string, Creation> creations_;
  std::map<std::string, std::string> notes_;

  std::set<std::string> dirty_volumes_;
  std::set<std::string> dirty_creations_;
  std::set<std::string> dirty_notes_;
  bool dirty_boot_id_ = false;
  bool wants_sync_ = false;
  bool unsynced_ = false;                    // A power cut would lose the last write.
  std::optional<uint64_t> gap_until_write_;  // The one that records all the calls that have passed.
  absl::Time sole_controller_since_ = absl::InfinitePast();
  bool awaited_ = false;  // Someone waits for the next write.
  // Steps undone before the ledger could be read, which its records must not bring back.
  std::map<std::tuple<std::string, Level, std::string>, absl::Time> dropped_unread_;

  bool open_ = false;
  bool was_behind_ = false;
  absl::Status trouble_;
  uint64_t writes_begun_ = 0;
  uint64_t writes_ended_ = 0;
  async::Signal edited_;
  async::Signal written_;
  async::Future<> opened_;
};

}  // namespace shim::core
