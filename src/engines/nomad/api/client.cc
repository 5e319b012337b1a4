#include "engines/nomad/api/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <set>

#include "engines/nomad/api/objects.h"
#include "engines/nomad/api/session.h"
#include "engines/nomad/api/waiters.h"
#include "engines/nomad/state/names.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/loop/worker.h"

namespace shim::nomad_api {
namespace {

using http::Json;
using nomad::Block;
using nomad::Done;
using nomad::Reply;
using nomad::VolumeName;

// Nomad allows an address 100 connections. Renewing a lease must not wait behind a slow call.
constexpr size_t kMaxCalls = 48;
constexpr size_t kMaxWrites = 16;

constexpr char kVolumeRights[] = "csi-read-volume in every namespace";
constexpr char kJobRights[] = "read-job in every namespace";
constexpr char kNodeRights[] = "node:read";
constexpr char kRegisterRights[] = "csi-write-volume and plugin:read";

// Threads for blocking calls, made as they are needed.
class Threads {
 public:
  Threads(loop::Loop& loop, size_t most) : loop_(loop), most_(most) {}

  template <typename Work>
  auto Do(Work work) {
    auto thread = std::min_element(all_.begin(), all_.end(),
                                   [](const One& a, const One& b) { return a.load < b.load; });
    if (all_.empty() || (thread->load > 0 && all_.size() < most_)) {
      thread = all_.emplace(all_.end(), loop_);
    }
    ++thread->load;
    return thread->worker.Do([work = std::move(work), &load = thread->load] {
      auto result = work();
      --load;
      return result;
    });
  }

 private:
  struct One {
    explicit One(loop::Loop& loop) : worker(loop) {}

    std::atomic<int> load = 0;
    loop::Worker worker;
  };

  loop::Loop& loop_;
  const size_t most_;
  std::list<One> all_;
};

// A filter only shortens the answer, so it is left out for text that would need quoting.
bool FitsFilter(const std::string& text) {
  return std::all_of(text.begin(), text.end(), [](char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '\\' && c != '/';
  });
}

Call VariableCall(const std::string& verb, const std::string& right, std::string method,
                  std::string path) {
  return {.what = verb + " Variables",
          .right = right + " on the Variables csi-shim/* in the namespace " + nomad::kHomeNamespace,
          .method = std::move(method),
          .path = std::move(path),
          .query = {{"namespace", nomad::kHomeNamespace}}};
}

Call VolumeCall(const std::string& verb, const char* right, std::string method,
                const VolumeName& name) {
  return {.what = verb + " the volume " + name.ToString(),
          .right = right,
          .method = std::move(method),
          .path = "/v1/volume/csi/" + http::Escape(name.id),
          .query = {{"namespace", name.space}}};
}

Call BlockedIn(const std::string& space) {
  return {.what = "list evaluations",
          .right = kJobRights,
          .path = "/v1/evaluations",
          .query = {{"namespace", space}, {"status", "blocked"}}};
}

absl::Status PutVolume(const Session& session, const VolumeName& name, const Json& volume) {
  Call call = VolumeCall("register", kRegisterRights, "PUT", name);
  call.body = http::Dump({{"Volumes", Json::array({volume})}});
  call.slow = true;  // Nomad asks the plugin first.
  absl::Status status = session.Send(call).status();
  const bool has_secrets = !http::Members(volume, {"Secrets"}).empty() ||
                           !http::Items(volume, {"MountOptions", "MountFlags"}).empty();
  // The plugin's error may quote a secret in any form, so its words are in its own trace only.
  if (!has_secrets || !absl::IsUnavailable(status)) return status;
  return absl::UnavailableError("cannot " + call.what +
                                "; Nomad's words are left out, as they may quote its secrets");
}

class Client : public nomad::Api {
 public:
  Client(loop::Loop& loop, Access access, KnownSecrets secrets)
      : set_up_(access.set_up),
        session_(std::move(access)),
        secrets_(std::move(secrets)),
        calls_(loop, kMaxCalls),
        writes_(loop, kMaxWrites) {}
  ~Client() override { session_.Cancel(); }

  bool IsSetUp() const override { return set_up_; }

  Reply<nomad::VolumeList> Volumes(const std::string& plugin, const std::string& csi_id,
                                   Block block) override {
    // Older versions find nothing if plugin_id is given for all namespaces.
    Call call = {.what = "list volumes",
                 .right = kVolumeRights,
                 .path = "/v1/volumes",
                 .query = {{"type", "csi"}, {"namespace", "*"}},
                 .block = block};
    if (!csi_id.empty() && FitsFilter(csi_id)) {
      call.query["filter"] =
          absl::StrCat("ExternalID == \"", csi_id, "\" or ID == \"", csi_id, "\"");
    } else if (FitsFilter(plugin)) {
      call.query["filter"] = "PluginID == \"" + plugin + "\"";
    }
    return calls_.Do([this, call, plugin, csi_id]() -> absl::StatusOr<nomad::VolumeList> {
      nomad::VolumeList list;
      const auto add = [&](const Json& object) -> absl::Status {
        ASSIGN_OR_RETURN(nomad::Volume volume, ListedVolume(object));
        if (volume.plugin == plugin && (csi_id.empty() || volume.csi_id == csi_id)) {
          list.volumes.push_back(std::move(volume));
        }
        return absl::OkStatus();
      };
      ASSIGN_OR_RETURN(list.index, session_.List(call, add));
      return list;
    });
  }

  Reply<std::optional<nomad::Volume>> ReadVolume(const VolumeName& name) override {
    return Read<nomad::Volume>(VolumeCall("read", kVolumeRights, "GET", name), "volume not found",
                               WholeVolume);
  }

  Reply<std::vector<nomad::Node>> Nodes() override {
    return List<nomad::Node>({.what = "list nodes", .right = kNodeRights, .path = "/v1/nodes"},
                             [](const Json& object) { return NodeOf(object, ""); });
  }

  Reply<std::optional<nomad::Node>> ReadNode(const std::string& id, const std::string& plugin,
                                             Block block) override {
    return Read<nomad::Node>({.what = "read a node",
                              .right = kNodeRights,
                              .path = "/v1/node/" + http::Escape(id),
                              .block = block},
                             "node not found",
                             [plugin](const Json& object) { return NodeOf(object, plugin); });
  }

  Reply<std::vector<nomad::Allocation>> LiveAllocations() override {
    const Call call = {
        .what = "list allocations",
        .right = kJobRights,
        .path = "/v1/allocations",
        .query = {{"namespace", "*"},
                  {"task_states", "false"},
                  {"filter", R"(ClientStatus != "complete" and ClientStatus != "failed" and )"
                             R"(ClientStatus != "lost")"}}};
    return List<nomad::Allocation>(call, ListedAllocation);
  }

  Reply<std::vector<nomad::Allocation>> AllocationsOn(const std::string& node_id) override {
    return List<nomad::Allocation>({.what = "list a node's allocations",
                                    .right = absl::StrCat(kNodeRights, " and ", kJobRights),
                                    .path = "/v1/node/" + http::Escape(node_id) + "/allocations"},
                                   WholeAllocation);
  }

  Reply<nomad::OwnTask> ReadOwnTask() override {
    return calls_.Do([this]() -> absl::StatusOr<nomad::OwnTask> {
      const Access& access = session_.access();
      if (access.allocation.empty()) return absl::NotFoundError("NOMAD_ALLOC_ID is not set");
      ASSIGN_OR_RETURN(const Json allocation,
                       session_.Get({.what = "read its own allocation",
                                     .right = "read-job",
                                     .path = "/v1/allocation/" + http::Escape(access.allocation),
                                     .query = {{"namespace", access.space}}}));
      return TaskIn(allocation, access.task);
    });
  }

  Reply<std::vector<nomad::Unstarted>> UnstartedAllocations() override {
    return calls_.Do([this]() -> absl::StatusOr<std::vector<nomad::Unstarted>> {
      const Call allocations = {
          .what = "list allocations",
          .right = kJobRights,
          .path = "/v1/allocations",
          .query = {{"namespace", "*"},
                    {"filter", R"(ClientStatus == "pending" or (ClientStatus == "failed" and )"
                               R"(DesiredStatus == "run" and NextAllocation == ""))"}}};
      std::vector<nomad::Unstarted> all;
      RETURN_IF_ERROR(
          session_.List(allocations, std::bind_front(AddUnstarted, std::ref(all))).status());
      RETURN_IF_ERROR(
          session_.List(BlockedIn("*"), std::bind_front(AddBlocked, std::ref(all))).status());
      return all;
    });
  }

  Reply<std::optional<std::string>> ReadSetupFailure(const nomad::JobName& job,
                                                     const std::string& id) override {
    return Read<std::string>({.what = "read an allocation",
                              .right = kJobRights,
                              .path = "/v1/allocation/" + http::Escape(id),
                              .query = {{"namespace", job.space}}},
                             "alloc not found", SetupFailureOf);
  }

  Reply<std::optional<nomad::Job>> ReadJob(const nomad::JobName& name) override {
    return Read<nomad::Job>({.what = "read the job " + base::Printable(name.id),
                             .right = kJobRights,
                             .path = "/v1/job/" + http::Escape(name.id),
                             .query = {{"namespace", name.space}}},
                            "job not found", JobOf);
  }

  Reply<std::map<std::string, uint64_t>> Variables(const std::string& prefix) override {
    Call call = VariableCall("list", "list", "GET", "/v1/vars");
    call.query["prefix"] = prefix;
    return calls_.Do([this, call]() -> absl::StatusOr<std::map<std::string, uint64_t>> {
      std::map<std::string, uint64_t> indexes;
      const auto add = [&](const Json& object) -> absl::Status {
        ASSIGN_OR_RETURN(const nomad::Variable variable, VariableOf(object));
        indexes[variable.path] = variable.index;
        return absl::OkStatus();
      };
      RETURN_IF_ERROR(session_.List(call, add).status());
      return indexes;
    });
  }

  Reply<nomad::Variable> ReadVariable(const std::string& path, Block block) override {
    Call call = VariableCall("read", "read", "GET", "/v1/var/" + path);
    call.block = block;
    return calls_.Do([this, call]() -> absl::StatusOr<nomad::Variable> {
      ASSIGN_OR_RETURN(const Json object, session_.Get(call, "variable not found"));
      return object.is_null() ? nomad::Variable() : VariableOf(object);
    });
  }

  Reply<uint64_t> WriteVariable(const std::string& path, const nomad::Items& items,
                                uint64_t expected) override {
    Call call = VariableCall("write", "write", "PUT", "/v1/var/" + path);
    call.query["cas"] = absl::StrCat(expected);
    call.body = http::Dump({{"Items", items}});
    return writes_.Do([this, call]() -> absl::StatusOr<uint64_t> {
      ASSIGN_OR_RETURN(const Json object, session_.Get(call));
      ASSIGN_OR_RETURN(const nomad::Variable variable, VariableOf(object));
      return variable.index;
    });
  }

  Done DeleteVariable(const std::string& path, uint64_t expected) override {
    Call call = VariableCall("delete", "destroy", "DELETE", "/v1/var/" + path);
    call.query["cas"] = absl::StrCat(expected);
    return writes_.Do([this, call] { return session_.Send(call).status(); });
  }

  // Nomad checks the token first, and then refuses a volume that has no ID.
  Done MayRegister() override {
    const Call call = {.what = "register volumes",
                       .right = kRegisterRights,
                       .method = "PUT",
                       .path = "/v1/volumes",
                       .query = {{"namespace", nomad::kHomeNamespace}},
                       .body = R"({"Volumes": [{}]})"};
    return calls_.Do([this, call] {
      const absl::Status status = session_.Send(call).status();
      return absl::StrContains(status.message(), "missing volume id") ? absl::OkStatus() : status;
    });
  }

  absl::Status CheckAtHand(const nomad::Withheld& withheld) const override {
    return Registration(withheld.volume, "{}", withheld, Supply(withheld)).status();
  }

  bool HasSeenSecrets(const std::string& csi_id) const override {
    return !secrets_.last_seen(csi_id).empty();
  }

  Done Register(const VolumeName& name, const std::string& spec,
                const nomad::Withheld& withheld) override {
    return calls_.Do([this, name, spec, withheld]() -> absl::Status {
      ASSIGN_OR_RETURN(const Json volume, Registration(name, spec, withheld, Supply(withheld)));
      return PutVolume(session_, name, volume);
    });
  }

  Done RegisterSentinel(const VolumeName& name, const std::string& plugin) override {
    return calls_.Do(
        [this, name, plugin] { return PutVolume(session_, name, Sentinel(name, plugin)); });
  }

  Done Deregister(const VolumeName& name, bool force) override {
    Call call = VolumeCall("deregister", kRegisterRights, "DELETE", name);
    if (force) call.query["force"] = "true";
    return writes_.Do([this, call] { return session_.Send(call).status(); });
  }

  Done EvaluateBlocked(const std::string& space) override {
    return calls_.Do([this, space]() -> absl::Status {
      const auto job_of = [](const Json& object) -> absl::StatusOr<std::string> {
        return http::Text(object, {"JobID"});
      };
      ASSIGN_OR_RETURN(const auto blocked, session_.ListOf<std::string>(BlockedIn(space), job_of));
      absl::Status status;
      for (const std::string& job : std::set(blocked.begin(), blocked.end())) {
        status.Update(Evaluate({space, job}, /*force=*/false));
      }
      return status;
    });
  }

  Done Reschedule(const nomad::JobName& job) override {
    return calls_.Do([this, job] { return Evaluate(job, /*force=*/true); });
  }

 private:
  absl::Status Evaluate(const nomad::JobName& job, bool force) const {
    return session_
        .Send({.what = "evaluate the job " + base::Printable(job.id),
               .right = "submit-job or evaluate-job",
               .method = "PUT",
               .path = "/v1/job/" + http::Escape(job.id) + "/evaluate",
               .query = {{"namespace", job.space}},
               .body =
                   http::Dump({{"JobID", job.id}, {"EvalOptions", {{"ForceReschedule", force}}}})})
        .status();
  }

  config::VolumeSecrets Supply(const nomad::Withheld& withheld) const {
    return secrets_.For(withheld.csi_id, withheld.volume);
  }

  template <typename T, typename Parse>
  Reply<std::vector<T>> List(const Call& call, Parse parse) {
    return calls_.Do([this, call, parse] { return session_.ListOf<T>(call, parse); });
  }

  template <typename T, typename Parse>
  Reply<std::optional<T>> Read(const Call& call, const char* missing, const Parse& parse) {
    return calls_.Do([this, call, missing, parse]() -> absl::StatusOr<std::optional<T>> {
      ASSIGN_OR_RETURN(const Json object, session_.Get(call, missing));
      if (object.is_null()) return std::optional<T>();
      absl::StatusOr<T> value = parse(object);
      if (!value.ok()) return base::Within("cannot " + call.what, value.status());
      return std::optional(*std::move(value));
    });
  }

  const bool set_up_;
  const Session session_;
  const KnownSecrets secrets_;
  Threads calls_;
  Threads writes_;
};

}  // namespace

// The file comes first, as a secret may have been changed since this process saw it.
config::VolumeSecrets KnownSecrets::For(const std::string& csi_id, const VolumeName& name) const {
  config::VolumeSecrets supplied = file()->For({csi_id, name.ToString(), name.id});
  std::map<std::string, std::string> seen = last_seen(csi_id);
  if (seen.empty()) return supplied;
  if (!supplied.secrets) supplied.secrets.emplace();
  supplied.secrets->merge(seen);
  return supplied;
}

std::shared_ptr<nomad::Api> MakeClient(loop::Loop& loop, Access access, KnownSecrets secrets) {
  return std::make_shared<Client>(loop, std::move(access), std::move(secrets));
}

}  // namespace shim::nomad_api
