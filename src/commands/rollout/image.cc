#include "commands/rollout/image.h"

#include <absl/strings/str_cat.h>

#include "commands/rollout/messages.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/docker/own_image.h"

namespace shim::rollout {
namespace {

constexpr char kImageRole[] = "rollout";

absl::StatusOr<std::string> ArchitectureOfFile(const std::string& path) {
  const tar::Source content = tar::FileSource(path);
  ASSIGN_OR_RETURN(const std::string_view head, content());
  return wrap::ArchitectureOf(head);
}

absl::Status Import(const docker::Client& docker, const Image& image, const std::string& name,
                    const wrap::Console& console) {
  const tar::Tree files = [&](const tar::Visitor& visit) -> absl::Status {
    RETURN_IF_ERROR(docker::VisitProgram(image.program, "csi-shim", visit));
    if (image.source == nullptr) return absl::OkStatus();
    const std::string folder = std::string(kSourceFolder) + "/";
    wrap::Progress progress(console, "Creating " + name, image.source->contents.bytes());
    return image.source->Files(progress)([&](tar::Entry entry, const tar::Source& content) {
      entry.path.insert(0, folder);
      if (!entry.hardlink.empty()) entry.hardlink.insert(0, folder);
      return visit(entry, content);
    });
  };
  return docker::ImportImage(docker, name, files, {{swarm_api::kRoleLabel, kImageRole}},
                             "linux/" + image.architecture);
}

// The newest comes first.
absl::StatusOr<http::Json> ListImages(const docker::Client& docker) {
  const std::string label = absl::StrCat(swarm_api::kRoleLabel, "=", kImageRole);
  return docker.Get("/images/json" + docker::Where({{"label", label}}));
}

}  // namespace

void RemoveEarlierImages(const docker::Client& docker) {
  const http::Json images = ListImages(docker).value_or(nullptr);
  for (const http::Json& image : http::Items(images))
    docker.Delete("/images/" + http::Escape(http::Text(image, {"Id"})) + "?force=1").IgnoreError();
}

absl::Status CheckRepository(const std::string& repository) {
  const size_t slash = repository.find('/');
  const std::string path = repository.substr(slash + 1);
  if (!path.empty() && slash != 0 && !path.starts_with('/') && !path.ends_with('/') &&
      path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-/") == std::string::npos) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("--registry \"" + repository +
                                    "\": expected a repository in lower case and without a tag, "
                                    "such as registry.example.com/csi-shim");
}

absl::StatusOr<std::string> LastRepository(const docker::Client& docker) {
  ASSIGN_OR_RETURN(const http::Json images, ListImages(docker));
  for (const http::Json& image : http::Items(images)) {
    for (const std::string& name : http::Texts(image, {"RepoDigests"})) {
      if (!name.starts_with('<')) return name.substr(0, name.find('@'));
    }
  }
  return absl::InvalidArgumentError(
      "--all-nodes needs --registry REPOSITORY, which every node can pull from");
}

absl::StatusOr<std::map<std::string, std::string>> Programs(
    const std::vector<std::string>& others) {
  std::map<std::string, std::string> programs = {{wrap::OwnArchitecture(), docker::kOwnProgram}};
  for (const std::string& file : others) {
    const absl::StatusOr<std::string> architecture = ArchitectureOfFile(file);
    if (!architecture.ok())
      return absl::InvalidArgumentError("--binary: " + base::Why(architecture.status()));
    if (architecture->empty()) {
      return absl::InvalidArgumentError("--binary " + file +
                                        " is no program: give bin/csi-shim out of the package");
    }
    if (!programs.emplace(*architecture, file).second) {
      return absl::InvalidArgumentError(absl::StrCat("--binary ", file, " is for ", *architecture,
                                                     ", which has a binary already"));
    }
  }
  return programs;
}

absl::StatusOr<std::string> PushImage(const docker::Client& docker, const Image& image,
                                      const std::string& repository, const std::string& auth,
                                      const wrap::Console& console) {
  ASSIGN_OR_RETURN(const uint64_t checksum, wrap::ChecksumOfFile(image.program));
  std::string tag = absl::StrCat("csi-shim-", image.architecture, "-", absl::Hex(checksum));
  if (image.source != nullptr) {
    absl::StrAppend(&tag, "-", absl::Hex(image.source->contents.checksum()), "-",
                    swarm_api::Mark(http::Dump(image.source->config)));
  }
  const std::string name = repository + ":" + tag;
  const std::string inspect = "/images/" + http::Escape(name) + "/json";
  if (!docker.Get(inspect).ok()) RETURN_IF_ERROR(Import(docker, image, name, console));

  console.Say("Pushing " + name + ".");
  const absl::Status pushed = docker.Transfer(
      {.method = "POST",
       .target = "/images/" + http::Escape(repository) + "/push" + http::Query({{"tag", tag}}),
       .headers = {{"X-Registry-Auth", auth}},
       .timeout = absl::Hours(1)});
  if (!pushed.ok()) {
    return absl::UnavailableError(absl::StrCat(
        "cannot push to ", repository, ": ", base::Why(pushed),
        "; docker push must work for this user, after docker login if the registry needs that"));
  }
  ASSIGN_OR_RETURN(const http::Json facts, docker.Get(inspect));
  const std::string familiar = wrap::FullName(name);
  const std::string prefix = familiar.substr(0, familiar.rfind(':')) + "@";
  for (const std::string& pinned : http::Texts(facts, {"RepoDigests"})) {
    if (pinned.starts_with(prefix)) return pinned;
  }
  return absl::UnknownError("Docker has pushed " + name + ", but knows no digest of it");
}

}  // namespace shim::rollout
