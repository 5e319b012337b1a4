#pragma once

#include <absl/strings/str_cat.h>

#include <random>

#include "commands/mover/run.h"

namespace shim::mover {

// An engine and a shim in one, whose calls fail by chance, before or after they have taken effect.
// It has the volume "data", which the service "db" writes.
class FakePlatform final : public Platform, public Store, public tasks::Tasks, public Site {
 public:
  struct Task {
    tasks::Spec spec;
    int looks = 0;
    bool lost = false;
  };

  explicit FakePlatform(unsigned seed) : random(seed) { can.set_snapshots(Percent(50)); }

  bool Percent(unsigned chance) const { return random() % 100 < chance; }

  mutable std::mt19937 random;
  bool faults = true;
  std::string dies_unseen;       // A role whose task takes the lock and dies between two looks.
  mutable int lost_unlocks = 0;  // So many of those tasks land on a node that is dead.
  api::Offers can;
  mutable absl::Time now = absl::FromUnixSeconds(1'000'000);
  mutable bool alive = true;  // The runner's process.
  mutable std::map<std::string, Entry> entries;
  mutable std::set<std::string> volumes = {"data"};
  mutable std::set<std::string> snapshots;
  mutable std::map<std::string, Task> running;
  mutable int replicas = 1;
  mutable std::set<std::string> backups;  // By their tasks' names.
  mutable bool locked = false;
  mutable std::vector<tasks::Spec> unlocks;  // Those that have run.
  mutable bool half_filled = false;
  mutable bool read_while_written = false;

  absl::Time Now() const override { return now; }
  bool Pause(absl::Duration time) const override {
    now += time;
    return alive = alive && !(faults && Percent(1));
  }
  api::Offers offers() const override { return can; }
  std::optional<core::Wait> WaitFor(const std::string&) const override { return std::nullopt; }

  absl::StatusOr<std::vector<Entry>> List(const std::string&) const override {
    std::vector<Entry> all;
    all.reserve(entries.size());
    for (const auto& [name, entry] : entries) all.push_back(entry);
    return all;
  }
  absl::StatusOr<Entry> Read(const Key& key) const override {
    const auto found = entries.find(key.kind + key.name);
    return found == entries.end() ? Entry() : found->second;
  }
  absl::Status Write(const Key& key, const Entry& entry) const override {
    if (Read(key)->version != entry.version) return absl::AbortedError("changed");
    return Call([&] {
      entries[key.kind + key.name] = {key.kind, entry.text, "", entry.version + 1};
    });
  }
  absl::Status Remove(const Key& key, const Entry&) const override {
    return Call([&] { entries.erase(key.kind + key.name); });
  }

  absl::StatusOr<std::vector<std::string>> KeysOf(
      const std::vector<std::string>& all) const override {
    return all;
  }
  absl::Status Start(const tasks::Spec& spec) const override {
    return Call([&] {
      if (running.contains(spec.name)) return;
      running[spec.name] = {.spec = spec, .lost = spec.role == "unlock" && lost_unlocks-- > 0};
    });
  }
  // Each task starts at its second look, and ends at its fourth.
  absl::StatusOr<tasks::State> Look(const std::string& name) const override {
    if (!running.contains(name)) return tasks::State();
    const std::string& role = running[name].spec.role;
    const int looks = ++running[name].looks;
    if (looks < 2) return tasks::State{tasks::State::kStarting};
    if (role == dies_unseen || running[name].lost) {
      locked = true;
      return tasks::State{tasks::State::kEnded, std::nullopt, "its node is down"};
    }
    if (role == "backup" && looks <= 4)
      read_while_written |= running[name].spec.mount.volume == "data" && replicas > 0;
    if (role != "list" && looks <= 4) locked = looks < 4 && role != "unlock";
    if (role == "fill" && looks <= 4) half_filled = looks < 4;
    if (looks < 4) return tasks::State{tasks::State::kRunning};
    if (role == "backup") backups.insert(name);
    if (role == "unlock") unlocks.push_back(running[name].spec);
    if (role == "unlock" && !running[name].spec.arguments.back().empty()) backups.clear();
    return tasks::State{tasks::State::kEnded, 0};
  }
  absl::StatusOr<std::string> Output(const std::string&, bool) const override {
    return R"([{"short_id": "0123abcd", "hostname": "data"}])";
  }
  absl::StatusOr<bool> Remove(const std::string& name) const override {
    return Done([&] { running.erase(name); });
  }

  const Store& store() const override { return *this; }
  const tasks::Tasks& tasks() const override { return *this; }
  void Cancel() const override {}
  std::string FullName(const std::string& volume) const override { return volume; }
  absl::StatusOr<std::string> FindDriver(const std::string& driver) const override {
    return driver;
  }
  absl::StatusOr<Node> FindNode(const std::string& name) const override { return Node{name}; }
  absl::StatusOr<Volume> Find(const std::string& name) const override {
    if (!volumes.contains(name)) return absl::NotFoundError(name);
    return Volume{.name = name, .driver = "disks", .csi_id = "id-" + name, .mount = {name}};
  }
  absl::Status Create(const NewVolume& volume) const override {
    return Call([&] { volumes.insert(volume.name); });
  }
  absl::StatusOr<bool> Delete(const std::string& name, bool) const override {
    return Done([&] { volumes.erase(name); });
  }
  absl::StatusOr<std::vector<User>> UsersOf(const Volume& volume) const override {
    User db = {"db"};
    db.workload.set_name("db");
    db.workload.set_count(replicas);
    return std::vector<User>(volume.name == "data" ? replicas : 0, db);
  }
  absl::Status Stop(const pb::Workload&) const override {
    return Call([&] { replicas = 0; });
  }
  absl::Status Resume(const pb::Workload& workload) const override {
    return Call([&] { replicas = workload.count(); });
  }
  absl::StatusOr<std::vector<Snapshot>> Snapshots(const std::string&) const override {
    return std::vector<Snapshot>();
  }
  absl::StatusOr<Snapshot> Take(const Volume&, const Snapshot& wanted) const override {
    RETURN_IF_ERROR(Call([&] { snapshots.insert(wanted.name); }));
    return Snapshot{.state = Snapshot::State::kReady};
  }
  absl::StatusOr<bool> RemoveSnapshot(const std::string&, const std::string& name,
                                      bool) const override {
    return Done([&] { snapshots.erase(name); });
  }

 private:
  absl::Status Call(const std::function<void()>& effect) const {
    if (faults && Percent(5)) return absl::UnavailableError("not sent");
    effect();
    return faults && Percent(5) ? absl::UnavailableError("its answer is lost") : absl::OkStatus();
  }
  absl::StatusOr<bool> Done(const std::function<void()>& effect) const {
    RETURN_IF_ERROR(Call(effect));
    return true;
  }
};

}  // namespace shim::mover
