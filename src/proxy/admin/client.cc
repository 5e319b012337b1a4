#include "proxy/admin/client.h"

#include <absl/strings/str_cat.h>

#include <filesystem>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/os/socket.h"
#include "lib/os/system.h"
#include "lib/rpc/client.h"
#include "lib/rpc/socket.h"
#include "proxy/admin/sockets.h"

namespace shim::admin {
namespace {

constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);

std::string own_version;

}  // namespace

Client::Client(std::string path, std::string host_name, Transport transport)
    : path_(std::move(path)), host_name_(std::move(host_name)), transport_(std::move(transport)) {}

template <typename Answer>
absl::StatusOr<Answer> Client::Ask(const char* method, const std::string& body,
                                   absl::Duration timeout) const {
  const rpc::Response response = transport_({.method = method, .body = body, .timeout = timeout});
  Answer answer;
  if (response.ok() && answer.ParseFromString(response.body.value_or(""))) return answer;
  return absl::UnavailableError(absl::StrCat(
      "the shim on ", path_,
      " does not answer: ", response.ok() ? "its reply does not decode" : response.status.message));
}

absl::StatusOr<std::vector<Client>> Client::AllIn(const std::string& state_dir) {
  std::vector<Client> clients;
  for (const SocketPaths& paths : SocketsIn(state_dir)) {
    const absl::Status reached = os::Connect(paths.socket).status();
    if (absl::IsPermissionDenied(reached)) {
      return absl::PermissionDeniedError("only its owner may ask the shim in " + state_dir +
                                         ": run this with sudo");
    }
    if (!reached.ok() && !absl::IsDeadlineExceeded(reached)) continue;
    ASSIGN_OR_RETURN(os::ShortPath name, os::Shorten(paths.socket));
    const rpc::Client rpc(name.path);
    // The short path lasts as long as its folder is open.
    const auto folder = std::make_shared<os::Descriptor>(std::move(name.folder));
    clients.emplace_back(paths.socket, os::HostName(),
                         [rpc, folder](const rpc::Request& request) { return rpc.Call(request); });
  }
  return clients;
}

void Client::SetOwnVersion(std::string version) { own_version = std::move(version); }

absl::Status Client::CheckVersion(const api::Shim& shim) {
  if (own_version.empty() || shim.version() == own_version) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the running shim is ", shim.version().empty() ? "an older version" : shim.version(),
      " and this command is ", own_version, ", so its report may be incomplete"));
}

absl::StatusOr<api::Report> Client::Describe(const std::string& volume_id, bool survey) const {
  api::DescribeRequest request;
  request.set_volume_id(volume_id);
  request.set_survey(survey);
  request.set_host_name(Utf8(host_name_));
  ASSIGN_OR_RETURN(auto report,
                   Ask<api::Report>(kDescribe, request.SerializeAsString(), kAnswerTimeout));
  if (report.shims_size() != 1) {
    return absl::UnavailableError("what listens on " + path_ + " is no shim");
  }
  if (const absl::Status same = CheckVersion(report.shims(0)); !same.ok()) {
    *report.add_notices() =
        NoticeOf("version", base::Why(same), "give the plugin and this host the same csi-shim");
  }
  return report;
}

absl::StatusOr<api::Findings> Client::Examine() const {
  return Ask<api::Findings>(kExamine, "", kAnswerTimeout);
}

// Without a limit of its own: the shim has one for each call to the plugin.
absl::StatusOr<api::Released> Client::Release(const api::ReleaseRequest& request) const {
  return Ask<api::Released>(kRelease, request.SerializeAsString(), absl::InfiniteDuration());
}

std::string PathOfFile(const std::string& socket, const std::string& path) {
  const absl::StatusOr<os::ShortPath> name = os::Shorten(socket);
  const pid_t pid = name.ok() ? rpc::ListenerOf(name->path).value_or(0) : 0;
  const std::string through_it = absl::StrCat("/proc/", pid, "/root", path);
  std::error_code ignored;
  const bool same_here = std::filesystem::equivalent(path, through_it, ignored);
  return same_here || !os::Exists(through_it) ? path : through_it;
}

}  // namespace shim::admin
