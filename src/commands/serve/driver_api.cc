#include "commands/serve/driver_api.h"

#include "engines/swarm/api/objects.h"
#include "engines/swarm/named/restarts.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"
#include "lib/http/json.h"
#include "proxy/sqlite/storage.h"

namespace shim::serve {
namespace {

using http::Json;
using Kind = core::DriverCall::Kind;

// With a mount's own wait, this stays within Docker's 30 s.
constexpr absl::Duration kPluginPatience = absl::Seconds(3);

std::optional<Kind> KindOf(const std::string& target) {
  static const std::map<std::string, Kind> kKinds = {
      {"/VolumeDriver.Create", Kind::kCreate}, {"/VolumeDriver.Remove", Kind::kRemove},
      {"/VolumeDriver.Mount", Kind::kMount},   {"/VolumeDriver.Unmount", Kind::kUnmount},
      {"/VolumeDriver.Path", Kind::kPath},     {"/VolumeDriver.Get", Kind::kGet},
      {"/VolumeDriver.List", Kind::kList}};
  const auto found = kKinds.find(target);
  return found == kKinds.end() ? std::nullopt : std::optional(found->second);
}

http::Response Reply(const Json& body, int status = 200) {
  return {status, {{"content-type", "application/json"}}, http::Dump(body)};
}

http::Response Failure(const std::string& text, int status = 200) {
  return Reply({{"Err", "csi-shim: " + text}}, status);
}

Json BodyOf(const core::DriverCall& call, const core::DriverReply& reply) {
  if (call.kind == Kind::kGet)
    return {{"Volume", {{"Name", call.name}, {"Mountpoint", reply.path}}}};
  if (call.kind != Kind::kList) return {{"Mountpoint", reply.path}};
  Json volumes = Json::array();
  for (const std::string& name : reply.names) volumes.push_back({{"Name", name}});
  return {{"Volumes", volumes}};
}

// Docker takes any error of a get for "no such volume", and would make a local one of that name.
std::optional<http::Response> ResponseTo(const core::DriverCall& call,
                                         const absl::StatusOr<core::DriverReply>& reply) {
  if (reply.ok()) return Reply(BodyOf(call, *reply));
  if (call.kind == Kind::kGet && !absl::IsNotFound(reply.status())) return std::nullopt;
  return Failure(base::Why(reply.status()));
}

// Docker asks every driver about any new name, so that must not wait for a plugin that is late.
absl::StatusOr<core::DriverReply> FromLedger(const core::DriverCall& call,
                                             const std::string& state_dir) {
  core::DriverReply reply = {
      .names = swarm::kNames.Keys(sqlite::Read(state_dir).value_or(core::Records()).notes)};
  if (call.kind == Kind::kList || std::ranges::count(reply.names, call.name) > 0) return reply;
  return absl::NotFoundError("there is no such volume");
}

}  // namespace

DriverApi::DriverApi(async::Executor& executor, std::shared_ptr<Mailbox> mailbox,
                     std::string state_dir)
    : executor_(executor),
      mailbox_(std::move(mailbox)),
      state_dir_(std::move(state_dir)),
      server_(std::bind_front(&DriverApi::Take, this)) {}

void DriverApi::Open(core::Core& core) {
  core_.Resolve(&core);
  open_ = true;
}

void DriverApi::Take(const std::string& target, const std::string& body,
                     const http::Server::Respond& respond) {
  if (target == "/VolumeDriver.Capabilities")
    return respond(Reply({{"Capabilities", {{"Scope", "global"}}}}));
  const std::optional<Kind> kind = KindOf(target);
  if (!kind) return respond(Failure("there is no such call", 404));
  const Json json = http::ParseJson(body).value_or(Json());
  const core::DriverCall call = {*kind, http::Text(json, {"Name"}), http::Text(json, {"ID"}),
                                 swarm_api::ContextOf(http::At(json, {"Opts"}))};
  // Docker repeats a call that was cut off without its body.
  if (call.name.empty() && *kind != Kind::kList) {
    return respond(ResponseTo(
        call, absl::AbortedError(absl::StrCat("the call names no volume, as happens when the shim "
                                              "restarts during it; ",
                                              swarm::kStartedAgain))));
  }
  if (!open_ && (*kind == Kind::kGet || *kind == Kind::kList || *kind == Kind::kPath))
    return respond(ResponseTo(call, FromLedger(call, state_dir_)));
  mailbox_->Post([this, call, respond] { executor_.Spawn(Serve(call, respond)); });
}

async::Task<> DriverApi::Serve(core::DriverCall call, http::Server::Respond respond) {
  const std::optional<core::Core*> core = co_await core_.Within(kPluginPatience);
  if (!core) {
    respond(Failure(absl::StrCat("the plugin has not started yet; ", swarm::kStartedAgain)));
    co_return;
  }
  const auto served = (*core)->ServeDriver(call);
  respond(ResponseTo(call, co_await served));
}

}  // namespace shim::serve
