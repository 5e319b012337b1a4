#include "commands/verify/docker_trials.h"

#include <absl/strings/ascii.h>

#include "commands/disks/resize.h"
#include "commands/disks/snapshots.h"
#include "commands/verify/local_shim.h"
#include "lib/base/status.h"

namespace shim::verify {
namespace {

class CommandTrials final : public Trials {
 public:
  CommandTrials(VolumeOptions options, MakeVolume make, disks::Driver driver, swarm::Volume record)
      : options_(std::move(options)),
        make_(std::move(make)),
        driver_(std::move(driver)),
        record_(std::move(record)) {}

  const api::Offers& offers() const override { return driver_.offers(); }

  absl::StatusOr<bool> HasUsage() override {
    const api::Report report = ShimReport(driver_.name(), inspect::Scope::kEveryNode);
    const auto volume = std::ranges::find(report.volumes(), record_.name, &api::Volume::name);
    if (volume == report.volumes().end() || !volume->has_measured()) return false;
    if (volume->has_total_bytes()) return true;
    return absl::UnknownError(volume->usage_unknown());
  }

  absl::Status Resize(const disks::Patience& patience) override {
    ASSIGN_OR_RETURN(const swarm::Volume now, driver_.Record(record_.id));
    return disks::Resize(driver_, now, record_.capacity + kGrowth, patience).status();
  }

  absl::Status CreateSnapshot(const disks::Patience& patience) override {
    return disks::CreateSnapshot(driver_, record_, record_.name, patience).status();
  }
  absl::Status RemoveSnapshot(const disks::Patience& patience) override {
    return disks::RemoveSnapshot(driver_, record_.name, patience);
  }
  std::string SnapshotRemovalCommand() const override {
    return "csi-shim snapshot rm " + record_.name;
  }

  std::unique_ptr<ScratchVolume> Restored() const override { return Copy("snapshot"); }
  std::unique_ptr<ScratchVolume> Cloned() const override { return Copy("volume"); }

 private:
  // The snapshot has the volume's name.
  std::unique_ptr<ScratchVolume> Copy(const std::string& kind) const {
    VolumeOptions like = CopyOf(options_, kind);
    like.parameters["csi-shim.from-" + kind] = record_.name;
    return make_(like);
  }

  const VolumeOptions options_;
  const MakeVolume make_;
  const disks::Driver driver_;
  const swarm::Volume record_;
};

}  // namespace

tasks::Spec SpecFor(const Task& task, const VolumeOptions& volume, const Node& node) {
  tasks::Spec spec = {volume.name, "verify", node.id, {volume.name}};
  spec.arguments = {"verify-task", tasks::kMountPoint};
  if (!task.expected.empty()) spec.arguments.push_back("--expect=" + task.expected);
  if (!task.text.empty()) spec.arguments.push_back("--write=" + task.text);
  if (task.holds) spec.arguments = {"hold"};
  return spec;
}

absl::StatusOr<std::optional<Finding>> FindingOfTask(const tasks::Tasks& engine,
                                                     const VolumeOptions& volume, bool holds) {
  constexpr int kUsageError = 2;
  ASSIGN_OR_RETURN(tasks::State state, engine.Look(volume.name));
  if (state.exit_status == kUsageError) {
    return absl::FailedPreconditionError(
        "the shim there is of another version: run csi-shim wrap " + base::Quoted(volume.driver) +
        " --replace --all-nodes");
  }
  if (state.exit_status > 0) {
    const std::string said(
        absl::StripAsciiWhitespace(engine.Output(volume.name, /*whole=*/false).value_or("")));
    if (!said.empty()) state.words = "the task is failed: " + said;
  }
  return FindingIn(state, holds);
}

absl::StatusOr<std::unique_ptr<Trials>> DockerTrials(const VolumeOptions& options,
                                                     const std::string& engine_id,
                                                     MakeVolume make) {
  const api::Report report = ShimReport(options.driver);
  if (report.shims().empty())
    return absl::NotFoundError("no shim of this plugin answers: see csi-shim doctor");
  ASSIGN_OR_RETURN(const disks::Driver driver, disks::Driver::Of(report.shims(0)));
  ASSIGN_OR_RETURN(const swarm::Volume record, driver.Record(engine_id));
  return std::make_unique<CommandTrials>(options, std::move(make), driver, record);
}

}  // namespace shim::verify
