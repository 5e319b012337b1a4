#include "core/model/records.h"

#include <algorithm>
#include <utility>

namespace shim::core {

const Step* Volume::Find(Level level, const std::string& place) const {
  for (const Step& step : steps) {
    if (step.level == level && step.place == place) return &step;
  }
  return nullptr;
}

Step* Volume::Find(Level level, const std::string& place) {
  return const_cast<Step*>(std::as_const(*this).Find(level, place));
}

Level LevelOf(const Volume& volume) {
  Level furthest = Level::kCreated;
  for (const Step& step : volume.steps) {
    if (IsHeld(step)) furthest = std::max(furthest, step.level);
  }
  return furthest;
}

bool IsUncertain(const Volume& volume) {
  return std::any_of(volume.steps.begin(), volume.steps.end(),
                     [](const Step& step) { return IsHeld(step) && step.uncertain(); });
}

bool IsFrom(const Step& publish, const std::string& staging_path) {
  return publish.staging_path.empty() || publish.staging_path == staging_path;
}

bool IsUnstageOwed(const Volume& volume, const Step& stage) {
  return stage.level == Level::kStaged && stage.needs_cleanup() &&
         std::ranges::none_of(volume.steps, [&](const Step& step) {
           return step.level == Level::kPublished && !step.uncertain() && IsFrom(step, stage.place);
         });
}

bool OwesUnstage(const Volume* volume) {
  return volume != nullptr && std::ranges::any_of(volume->steps, [volume](const Step& step) {
           return IsUnstageOwed(*volume, step);
         });
}

}  // namespace shim::core
