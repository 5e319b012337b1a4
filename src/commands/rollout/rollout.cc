#include "commands/rollout/rollout.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "commands/rollout/credentials.h"
#include "commands/rollout/image.h"
#include "commands/rollout/plan.h"
#include "commands/rollout/turn.h"
#include "commands/wrap/kept_disks.h"
#include "commands/wrap/replacement.h"
#include "core/model/report.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "proxy/config/document.h"

namespace shim::rollout {
namespace {

class Rollout {
 public:
  Rollout(const Request& request, const docker::Client& docker, const std::string& plugin,
          const wrap::Console& console)
      : request_(request),
        docker_(docker),
        console_(console),
        cluster_(docker, plugin, request.timeout, request.interrupted),
        order_{.plugin = plugin,
               .undo = request.wrap.action == wrap::Request::Action::kUndo,
               .has_source = request.wrap.has_other_source(),
               .options = request.wrap.options} {}

  absl::Status Run() {
    if (!order_.options.config_file.empty()) {
      ASSIGN_OR_RETURN(order_.config_text, config::ReadConfigFile(order_.options.config_file));
    }
    RETURN_IF_ERROR(CheckKeptDisks());
    RETURN_IF_ERROR(ListNodes());
    RETURN_IF_ERROR(PushImages());
    RETURN_IF_ERROR(cluster_.Claim());
    absl::Status outcome = CheckAndSwap();
    const absl::Status released = cluster_.Release();
    if (outcome.ok() || released.ok() || absl::IsAborted(released)) {
      outcome.Update(released);
      return outcome;
    }
    return absl::UnavailableError(absl::StrCat(
        base::Why(outcome), "; a node may be left drained until then: ", base::Why(released)));
  }

 private:
  absl::Status CheckKeptDisks() {
    if (!wrap::EndsProtection(request_.wrap)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string warning,
                     wrap::CheckKeptDisks(docker_, order_.plugin, request_.wrap));
    if (!warning.empty() && said_.insert(warning).second) console_.Say(warning);
    return absl::OkStatus();
  }

  absl::Status ListNodes() {
    ASSIGN_OR_RETURN(programs_, Programs(request_.binaries));
    ASSIGN_OR_RETURN(const std::vector<Node> nodes, cluster_.Nodes());
    for (const Node& node : nodes) {
      Planned& one = plan_.emplace_back(Planned{node});
      const bool foreign = node.architecture != wrap::OwnArchitecture();
      if (!node.up) {
        one.skipped = "it is down";
      } else if (!programs_.contains(node.architecture) && node.csi_id.empty()) {
        one.skipped = "it does not run the plugin";
      } else if (foreign && order_.has_source) {
        return absl::FailedPreconditionError(absl::StrCat(
            "node ", node.name, " is ", node.architecture, ", and ", request_.wrap.source,
            " is not: follow the steps by hand in docs/upgrade.md"));
      } else if (!programs_.contains(node.architecture)) {
        return absl::InvalidArgumentError(
            absl::StrCat("node ", node.name, " is ", node.architecture, ": give the csi-shim for ",
                         node.architecture, " as --binary FILE"));
      }
    }
    return absl::OkStatus();
  }

  // As a folder without the shim, so that each node adds the options that it has.
  absl::StatusOr<wrap::Plugin> NewVersion() {
    ASSIGN_OR_RETURN(const wrap::Source source, wrap::ReadSource(docker_, request_.wrap, console_));
    ASSIGN_OR_RETURN(const http::Json installed, wrap::FindPlugin(docker_, order_.plugin));
    ASSIGN_OR_RETURN(const wrap::Recipe recipe,
                     wrap::MakeRecipe(source, request_.wrap.options, wrap::ProfileOf(installed)));
    order_.options.profile = recipe.profile;
    return wrap::Plugin{
        .config = recipe.original, .rootfs = source.rootfs, .contents = source.contents};
  }

  absl::Status PushImages() {
    std::string repository = request_.repository;
    if (repository.empty()) {
      ASSIGN_OR_RETURN(repository, LastRepository(docker_));
    }
    ASSIGN_OR_RETURN(const std::string auth,
                     RegistryAuth(repository, request_.wrap.environment,
                                  [this](const std::string& line) { console_.Say(line); }));
    std::optional<wrap::Plugin> source;
    if (order_.has_source) {
      ASSIGN_OR_RETURN(source, NewVersion());
    }
    for (const Planned& one : plan_) {
      const std::string& architecture = one.node.architecture;
      if (!one.skipped.empty() || pulls_.contains(architecture)) continue;
      const Image image = {architecture, programs_[architecture], source ? &*source : nullptr};
      ASSIGN_OR_RETURN(const std::string name,
                       PushImage(docker_, image, repository, auth, console_));
      pulls_[architecture] = {name, auth};
    }
    return absl::OkStatus();
  }

  absl::Status CheckAndSwap() {
    RETURN_IF_ERROR(base::Within("no plugin was changed", CheckNodes()));
    Sort();
    console_.Say("The plan for " + order_.plugin + ":");
    for (const Planned& one : plan_)
      console_.Say("  " + one.node.name + ": " + Describe(one, order_.undo));
    if (std::ranges::any_of(plan_, &Planned::changes)) {
      RETURN_IF_ERROR(SayConfinements());
      console_.Say("A node that has users of its volumes is drained for its turn.");
      if (!request_.confirm()) {
        console_.Say("No plugin was changed.");
        return absl::OkStatus();
      }
    }
    for (Planned& one : plan_) {
      if (!one.changes()) continue;
      // One may have been made since the plan was shown.
      if (one.node.manager) RETURN_IF_ERROR(CheckKeptDisks());
      order_.bare = one.state == State::kBare;
      const absl::StatusOr<State> state =
          SwapNode(cluster_, one.node, pulls_[one.node.architecture], order_, console_);
      if (!state.ok()) {
        return absl::Status(
            state.status().code(),
            absl::StrCat("stopped at node ", one.node.name, ": ", base::Why(state.status()),
                         "; the same command carries on from there"));
      }
      one.state = *state;
      if (one.state == State::kAsAsked) console_.Say(one.node.name + ": done");
    }
    return Conclude();
  }

  absl::Status SayConfinements() {
    ASSIGN_OR_RETURN(const config::Settings given, wrap::GivenSettings(request_.wrap.options));
    if (order_.undo || given.policy.ignore_topology) return absl::OkStatus();
    ASSIGN_OR_RETURN(const swarm::Cluster store, cluster_.Poll());
    for (const std::string& line : Confinements(plan_, *store.volumes)) console_.Say(line);
    return absl::OkStatus();
  }

  absl::Status CheckNodes() {
    console_.Say("Checking every node.");
    std::vector<std::pair<Planned*, Job>> jobs;
    for (Planned& one : plan_) {
      if (!one.skipped.empty()) continue;
      ASSIGN_OR_RETURN(Job job,
                       Job::Start(cluster_, one.node, pulls_[one.node.architecture], order_));
      jobs.emplace_back(&one, std::move(job));
    }
    std::vector<std::string> faults;
    for (auto& [one, job] : jobs) {
      const absl::Status checked = Check(*one, job);
      if (absl::IsCancelled(checked)) return checked;
      if (!checked.ok()) faults.push_back("node " + one->node.name + ": " + base::Why(checked));
    }
    if (!faults.empty()) return absl::FailedPreconditionError(absl::StrJoin(faults, "; "));
    const auto lacks_it = [](const Planned& one) { return one.state == State::kMissing; };
    if (std::ranges::all_of(plan_, lacks_it))
      return absl::InvalidArgumentError("no node has a plugin " + order_.plugin);
    return cluster_.RemoveJobs();
  }

  absl::Status Check(Planned& one, Job& job) {
    const Node& node = one.node;
    if (!node.active) {
      console_.Say(node.name +
                   ": making it active for a moment, since only then Swarm gives it a job");
      RETURN_IF_ERROR(cluster_.SetAvailability(node.id, "active"));
      absl::Status assigned = job.AwaitAssigned();
      assigned.Update(cluster_.SetAvailability(node.id, node.availability));
      RETURN_IF_ERROR(assigned);
    }
    ASSIGN_OR_RETURN(const Report report, job.AwaitReport([&](const std::string& line) {
      if (said_.insert(line).second) console_.Say(line);
    }));
    if (report.version != request_.version) {
      return absl::InvalidArgumentError(
          absl::StrCat("its --binary is version ", report.version, ", not ", request_.version));
    }
    one.state = report.state;
    one.checked = report;
    RETURN_IF_ERROR(cluster_.SetSwapping(
        node.id, one.state == State::kUnfinished ? std::optional(node.moved) : std::nullopt));
    return cluster_.GiveBack(node.id);
  }

  // A shim mounts a volume only with a grant from the leader's shim, which must be of its version.
  // So the leader is the first to get one and the last to lose it, and those that may follow it are
  // next.
  void Sort() {
    const auto rank = [this](const Planned& one) {
      const int order = one.node.leader ? 0 : (one.node.manager ? 1 : 2);
      const int role = order_.undo ? -order : order;
      return std::tuple(one.state != State::kUnfinished, role, one.node.name);
    };
    std::ranges::sort(plan_, {}, rank);
  }

  absl::Status Conclude() {
    std::vector<std::string> done;
    for (const Planned& one : plan_) {
      const std::string& name = one.node.name;
      if (one.state == State::kAsAsked) {
        done.push_back(name);
      } else if (one.state == State::kNeeded) {
        for (const std::string& line : StepsToUndo(plan_, one.node, order_.plugin))
          console_.Say(line);
      } else {
        console_.Say(name + " was skipped. Run this again when it is up and has the plugin.");
      }
    }
    if (done.empty()) return absl::OkStatus();
    console_.Say(absl::StrCat(order_.plugin, order_.undo ? " has no shim" : " has this shim",
                              " on ", absl::StrJoin(done, ", "), "."));
    if (!order_.undo) {
      console_.Say("Next: csi-shim verify " + base::Quoted(order_.plugin));
    } else if (const auto store = cluster_.Poll();
               store.ok() && std::ranges::any_of(*store->services, [](const auto& service) {
                 return service.holder.has_value();
               })) {
      console_.Say(
          "The services csi-shim-holder-… and csi-shim-writer-… keep the volumes of running global "
          "tasks. Remove each when its task has gone.");
    }
    return absl::OkStatus();
  }

  const Request& request_;
  const docker::Client& docker_;
  const wrap::Console& console_;
  Cluster cluster_;
  Order order_;
  std::vector<Planned> plan_;
  std::map<std::string, std::string> programs_;  // By processor.
  std::map<std::string, Job::Pull> pulls_;       // Likewise.
  std::set<std::string> said_;                   // Most nodes say the same.
};

}  // namespace

absl::Status Run(const Request& request, const wrap::Console& console) {
  if (request.wrap.action == wrap::Request::Action::kCreate)
    return absl::InvalidArgumentError("--all-nodes needs --replace or --undo");
  RETURN_IF_ERROR(wrap::CheckRequest(request.wrap));
  if (!request.wrap.options.words.empty() && !request.wrap.has_other_source())
    return absl::InvalidArgumentError("words after -- are for an image, and this is a plugin");
  if (!request.repository.empty()) RETURN_IF_ERROR(CheckRepository(request.repository));
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", request.wrap.environment));
  const docker::Client docker(std::move(endpoint));
  ASSIGN_OR_RETURN(const http::Json info, docker.Get("/info"));
  if (!http::Flag(info, {"Swarm", "ControlAvailable"}))
    return absl::FailedPreconditionError("--all-nodes must be run on a manager of a swarm");
  for (const std::string& option : http::Texts(info, {"SecurityOptions"})) {
    if (option == "name=userns")
      return absl::FailedPreconditionError(absl::StrCat("this manager's ", kRemapsUsers));
  }
  ASSIGN_OR_RETURN(const std::string plugin, wrap::InstalledName(docker, request.wrap.target()));
  return Rollout(request, docker, plugin, console).Run();
}

}  // namespace shim::rollout
