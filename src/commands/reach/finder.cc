#include "commands/reach/finder.h"

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "commands/reach/docker_folders.h"
#include "core/model/places.h"
#include "lib/base/log.h"
#include "lib/docker/user_config.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "proxy/admin/discovery.h"

namespace shim::reach {
namespace {

constexpr absl::Duration kListAgain = absl::Seconds(3);

bool IsDockers(const std::shared_ptr<const Folder>& folder) {
  return folder->path().ends_with(std::string(core::kPropagated) + core::kStateFolder);
}

}  // namespace

absl::StatusOr<Folders> LocalFolders(const std::optional<std::string>& named) {
  if (!named) {
    Folders found;
    for (const std::string& path : admin::Discover("", os::Environment()["HOME"]))
      found.push_back(LocalFolder(path));
    if (!found.empty()) return found;
    return absl::NotFoundError(
        std::string("no shim was found on this host: ") +
        (geteuid() == 0 ? "" : "run this with sudo, ") +
        "set DOCKER_HOST or NOMAD_ADDR, or name its folder with --state-dir");
  }
  if (access(named->c_str(), X_OK) != 0) return os::Error("cannot use the state folder " + *named);
  for (const std::string& path : {*named, *named + core::kStateFolder}) {
    if (admin::IsStateDir(path)) return Folders{LocalFolder(path)};
  }
  return absl::NotFoundError("no shim has run in the state folder " + *named);
}

// The default engine is left alone while this host has shims, because a dockerd that hangs is just
// when they are needed.
void Finder::AskDocker() {
  const docker::Variables& environment = choice_.environment;
  const auto context = docker::CurrentContext(environment);
  const bool named = !docker::Variable(environment, "DOCKER_HOST").empty() || !context.ok() ||
                     context->has_value();
  if (!named && !fixed_.empty()) return;
  const absl::StatusOr<http::Endpoint> endpoint = docker::FindEndpoint("", environment);
  const absl::StatusOr<Folders> found =
      endpoint.ok() ? DockerFolders(docker::Client(*endpoint)) : endpoint.status();
  if (found.ok() && !found->empty()) {
    std::erase_if(fixed_, IsDockers);
    fixed_.insert(fixed_.end(), found->begin(), found->end());
  } else if (named) {
    troubles_.push_back(found.ok() ? "Docker at " + endpoint->ToString() +
                                         " has no wrapped plugin: see csi-shim wrap --help"
                                   : "cannot ask Docker: " + base::Why(found.status()));
  }
}

void Finder::AskNomad() {
  const bool first = nomad_asked_ == absl::InfinitePast();
  if (!nomad_ || absl::Now() - nomad_asked_ < kListAgain) return;
  const absl::StatusOr<Folders> found = nomad_->List();
  nomad_asked_ = absl::Now();
  if (found.ok()) in_nomad_ = *found;
  if (!first || !in_nomad_.empty()) return;
  nomad_.reset();
  // At the default address, there may well be no Nomad.
  if (choice_.environment["NOMAD_ADDR"].empty() && !absl::IsPermissionDenied(found.status()))
    return;
  troubles_.push_back(
      found.ok()
          ? "Nomad knows of no CSI plugin that runs and was healthy; if its job runs, read its log"
          : "Nomad: " + base::Why(found.status()));
}

void Finder::Begin() {
  const absl::StatusOr<Folders> local = LocalFolders(choice_.state_dir);
  fixed_ = local.value_or(Folders());
  none_here_ = local.status();
  if (choice_.state_dir) return;
  AskDocker();
  const bool has_address = !choice_.environment["NOMAD_ADDR"].empty();
  if (fixed_.empty() ? has_address || troubles_.empty() : has_address && !choice_.this_host)
    nomad_.emplace(nomad_api::OperatorAccess(choice_.environment));
  AskNomad();
  if (fixed_.empty() && in_nomad_.empty()) return;
  for (const std::string& trouble : troubles_) base::Log("warning: " + trouble);
}

absl::StatusOr<Folders> Finder::Find() {
  std::exchange(begun_, true) ? AskNomad() : Begin();
  Folders all = fixed_;
  all.insert(all.end(), in_nomad_.begin(), in_nomad_.end());
  if (!all.empty()) return all;
  if (!troubles_.empty()) return absl::UnavailableError(absl::StrJoin(troubles_, "; "));
  return none_here_.ok() ? absl::UnavailableError("no plugin runs any more") : none_here_;
}

}  // namespace shim::reach
