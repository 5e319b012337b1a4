#pragma once

#include <list>

#include "engines/swarm/watcher.h"

namespace shim::swarm {

// A named volume that has reached this node.
struct Offer {
  Volume volume;  // Only its IDs, name, sharing and scope.
  bool to_writer = true;
  std::optional<std::set<std::string>> writers;  // If the leader has to name the task or container.
  std::vector<Container> others;                 // Those that have it as a cluster volume.
  bool unfinished = false;
};

// Why a mount is not answered yet.
struct Hindrance {
  enum Kind {
    kArriving,
    kUnadmitted,  // A container that is starting needs the leader's word.
    kBusy,        // Its sharing leaves no room for such a container.
    kFailed,      // For now. A later start may work.
    kRefused,
  };

  Kind kind = kArriving;
  std::string text;
};

using Outlook = std::variant<Offer, Hindrance>;

// Which named volumes Docker has asked for on this node, and which containers may have them.
//
// A mount does not say which container it is for, nor whether that writes. But dockerd holds a
// container's lock throughout its start, so the shim checks all those that are starting.
class NamedMounts {
 public:
  // One of Docker's mounts, for as long as it waits.
  class Waiter {
   public:
    Waiter(NamedMounts& mounts, std::string volume);
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter();

    // Whether it is the oldest for its volume, and whether there are others.
    bool IsFirst() const;
    bool HasCompany() const;

    const std::string name;
    const absl::Time since;

   private:
    NamedMounts& mounts_;
  };

  NamedMounts(const core::Services& core, const Watcher& watcher);

  // Gives the path, and counts the mount as used from then on.
  async::Task<std::variant<std::string, Hindrance>> Lend(std::string mount_id, Offer offer);
  void TakeBack(const std::string& name, const std::string& mount_id);
  // Where that record is mounted, or an empty path.
  async::Task<std::string> PathOf(std::string record) const;

  // For the guard: an error if one of `containers` has that record as a named volume, or may, or if
  // one may be starting with it.
  async::Task<absl::Status> CheckUnused(std::string record, std::vector<Container> containers);

  // Docker has given up, and is likely to ask again.
  void KeepFor(const std::string& name, absl::Duration time);
  // Since when a mount has been waiting. Without one, it is unset.
  std::optional<absl::Time> AwaitedSince(const std::string& name) const;
  // Whether a mount waits, has just been answered or ended, or is expected.
  bool IsWanted(const std::string& name) const;
  std::vector<std::string> Wanted() const;
  // The containers that are starting, and that a waiting mount was last held back for.
  std::vector<Container> HeldBack(const std::string& name) const;

 private:
  struct Entry {
    std::list<const Waiter*> waiters;
    std::map<std::string, absl::Time> lent;  // By Docker's ID of the mount.
    absl::Time wanted_until = absl::InfinitePast();
    std::vector<Container> held_back;
    absl::Time probed = absl::InfinitePast();
  };

  async::Task<> Recover();
  std::string RecordBehind(const std::string& name, const std::vector<Container>& containers) const;
  void LearnRecords(const std::vector<Container>& containers) const;
  async::Task<std::optional<Hindrance>> CheckSharing(const Offer& offer);
  async::Task<absl::Status> CheckNoneStarts(std::string name);

  const core::Services core_;
  const Watcher& watcher_;
  Api& api_ = watcher_.api();
  const absl::Time started_ = core_.executor.Now();
  std::map<std::string, Entry> entries_;  // By name.
};

}  // namespace shim::swarm
