#include "engines/nomad/api/objects.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"
#include "fuzz/targets.h"

namespace shim::fuzz {
namespace {

constexpr char kDriver[] = "sample:latest";

template <typename T>
void CheckNamed(const swarm_api::Read<T>& read) {
  MUST_HOLD(!read.ok() || !read->has_value() || !(*read)->id.empty());
}

void ReadAsDocker(const http::Json& object) {
  CheckNamed(swarm_api::ReadNode(object, kDriver));
  CheckNamed(swarm_api::ReadVolume(object, kDriver));
  CheckNamed(swarm_api::ReadTask(object, kDriver));
  CheckNamed(swarm_api::ReadService(object, kDriver));
  swarm_api::ReadSaved(object, kDriver).IgnoreError();
  swarm_api::ReadContainer(object, kDriver).IgnoreError();
  swarm_api::ReadSelf(object, kDriver).IgnoreError();
  http::Dump(swarm_api::SavedSpec(kDriver, object));
  http::Dump(swarm_api::RestoredSpec(object));
}

void ReadAsNomad(const http::Json& object) {
  nomad_api::ListedVolume(object).IgnoreError();
  nomad_api::WholeVolume(object).IgnoreError();
  nomad_api::NodeOf(object, "sample").IgnoreError();
  nomad_api::ListedAllocation(object).IgnoreError();
  nomad_api::WholeAllocation(object).IgnoreError();
  nomad_api::TaskIn(object, "plugin").IgnoreError();
  nomad_api::VariableOf(object).IgnoreError();
}

}  // namespace

void EngineReply(const std::string& input) {
  size_t visited = 0;
  const auto read = [&](const http::Json& object) {
    ++visited;
    ReadAsDocker(object);
    ReadAsNomad(object);
  };
  const bool is_list = http::VisitList(input, "", read).ok();
  const absl::StatusOr<http::Json> whole = http::ParseJson(input);
  // A list that was cut, or read in part, must never pass for a whole one.
  MUST_HOLD(!is_list || (whole.ok() && whole->size() == visited));
  http::VisitList(input, "Volumes", read).IgnoreError();
  if (whole.ok()) read(*whole);
  nomad_api::Registration({}, input, {}, {}).IgnoreError();
}

}  // namespace shim::fuzz
