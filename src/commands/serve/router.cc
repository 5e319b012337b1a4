#include "commands/serve/router.h"

#include <absl/strings/str_cat.h>

#include "lib/base/text.h"
#include "proxy/csi/identity.h"

namespace shim::serve {
namespace {

constexpr size_t kSmallRequestBytes = 64 << 10;  // These are bounded by their number alone.
constexpr size_t kMaxMethodsSeen = 256;

// Swarm gives three such calls and a create 15 s together.
constexpr absl::Duration kHandshakeTimeout = absl::Seconds(3);
constexpr absl::Duration kHandshakePause = absl::Milliseconds(100);

constexpr char kNodeInfo[] = "NodeGetInfo";

// The plugin may make sense of a request that the shim cannot read. These pass a guard, which needs
// to know their volume.
bool IsGuarded(core::Method method) {
  return method == core::Method::kDelete || core::IsAttachOrDetach(method) ||
         (core::IsNodeCall(method) && method != core::Method::kNodeExpand);
}

}  // namespace

Router::Router(async::Executor& executor, std::shared_ptr<Mailbox> mailbox,
               const std::string& upstream, const csi::Translator& translator, Observers observers,
               bool asks_once)
    : executor_(executor),
      asks_once_(asks_once),
      mailbox_(std::move(mailbox)),
      translator_(translator),
      observers_(std::move(observers)),
      proxy_(upstream, {.route = std::bind_front(&Router::Arrived, this),
                        .take = std::bind_front(&Router::Take, this),
                        .passed = std::bind_front(&Router::Ended, this),
                        .connection = observers_.connection}) {}

rpc::Route Router::Arrived(const std::string& path) {
  called_ = true;
  if (!path.ends_with("/Probe")) past_probes_ = true;
  const csi::MethodFacts* method = csi::FindMethod(path);
  if (method == nullptr || method->streams) return rpc::Route::kStream;
  const bool take = method->change || method->amendable ||
                    (asks_once_ && (csi::FullCapabilities(*method) || method->name == kNodeInfo));
  return take ? rpc::Route::kTake : rpc::Route::kUnary;
}

// Accounts for the calls that never meet the core.
void Router::Ended(const rpc::Passed& call) {
  const std::lock_guard lock(seen_mutex_);
  const csi::MethodFacts* method = csi::FindMethod(call.method);
  core::Event event = {.event = "done",
                       .method = method == nullptr ? call.method : method->name,
                       .origin = core::Origin::kEngine,
                       .code = call.status.code,
                       .duration = call.duration};
  const bool first = seen_.size() < kMaxMethodsSeen && seen_.insert(call.method).second;
  const bool undecoded_change = method != nullptr && method->change;
  if (call.status.ok() && !first && !undecoded_change) return observers_.routine(event);

  csi::Translator::Outline outline = translator_.Describe(method, call.body, call.status.message);
  event.volume_id = std::move(outline.volume_id);
  event.error = std::move(outline.error);
  if (undecoded_change) event.reason = "the request does not decode, and was passed on as it came";
  observers_.notable(event);
}

void Router::Open(core::Core& core, std::string sentinel) {
  sentinel_ = std::move(sentinel);
  core_ = &core;
  claims_attach_ = core.ClaimsAttach();
  open_ = true;
  if (connected_early_) core.ControllerConnected();
  for (const auto& [arrival, work] : std::exchange(held_, {})) work();
}

async::Future<rpc::Response> Router::Exchange(rpc::Request request) {
  async::Future<rpc::Response> future;
  proxy_.Send(std::move(request), [mailbox = mailbox_, future](rpc::Response response) {
    mailbox->Post([future, response = std::move(response)]() mutable {
      future.Resolve(std::move(response));
    });
  });
  return future;
}

void Router::Take(const CallPtr& call) {
  const csi::MethodFacts& method = *csi::FindMethod(call->request().method);
  if (method.name == kNodeInfo) return TellNodeInfo(call, method);
  if (!method.change && !method.amendable) {
    return mailbox_->Post([this, call, &method] { executor_.Spawn(Handshake(call, method)); });
  }
  if (!method.change && open_) return LookUp(call, method);

  const std::shared_ptr<void> room = Reserve(call->request().body.size());
  if (room == nullptr) {
    return Refuse(*call, method, "queue-full",
                  absl::ResourceExhaustedError(absl::StrCat(
                      "the calls that wait hold the limit of ", kMaxWaitingBytes >> 20, " MiB")));
  }
  mailbox_->Post([this, call, &method, room] {
    WhenOpen(call, [this, call, &method, room] {
      method.change ? Change(call, method, room) : LookUp(call, method);
    });
  });
}

void Router::TellNodeInfo(const CallPtr& call, const csi::MethodFacts& method) {
  // Swarm's agent runs no task at all while it waits for this, and asks again by itself.
  if (!open_)
    return Refuse(*call, method, "not-ready",
                  absl::UnavailableError("the plugin has not answered yet"));
  proxy_.Forward(call, call->TakeBody(), "", [info = node_info_](rpc::Response& response) {
    if (!response.ok() || !response.body) return;
    if (info->change_due.exchange(false)) info->altered = !info->altered;
    if (info->altered) csi::AlterVolumeLimit(*response.body);
  });
}

void Router::WhenOpen(const CallPtr& call, std::function<void()> work) {
  if (open_) return work();
  held_[++arrivals_] = std::move(work);
  call->OnLeft([this, mailbox = mailbox_, arrival = arrivals_] {
    mailbox->Post([this, arrival] { held_.erase(arrival); });
  });
}

std::shared_ptr<void> Router::Reserve(size_t bytes) {
  if (bytes > kSmallRequestBytes && *waiting_bytes_ + bytes > kMaxWaitingBytes) return nullptr;
  *waiting_bytes_ += bytes;
  return {waiting_bytes_.get(), [total = waiting_bytes_, bytes](void*) { *total -= bytes; }};
}

void Router::Change(const CallPtr& call, const csi::MethodFacts& method,
                    std::shared_ptr<void> room) {
  std::string body = call->TakeBody();
  absl::StatusOr<core::Request> request =
      translator_.Decode(method, body, call->request().metadata);
  if (absl::IsDataLoss(request.status()) && !IsGuarded(*method.change))
    return proxy_.Forward(call, std::move(body));
  if (absl::IsDataLoss(request.status()))
    request = absl::InvalidArgumentError(request.status().message());
  if (!request.ok()) return Refuse(*call, method, "bad-request", request.status());

  // The room is taken for as long as the core keeps the bytes, which can outlast the caller.
  const auto both = std::make_shared<std::pair<std::shared_ptr<const core::Wire>, decltype(room)>>(
      request->wire, std::move(room));
  request->wire = {both, both->first.get()};
  const core::CallerId caller =
      core_->Accept(*request, [call, asked = *request](const core::Answer& answer) {
        call->Answer(csi::Translator::Reply(asked, answer));
      });
  call->OnLeft([this, mailbox = mailbox_, caller] {
    mailbox->Post([this, caller] { core_->CallerLeft(caller); });
  });
}

async::Task<> Router::Handshake(CallPtr call, const csi::MethodFacts& method) {
  const bool of_controller = method.name == "ControllerGetCapabilities";
  connected_early_ = connected_early_ || of_controller;
  if (of_controller && open_) core_->ControllerConnected();

  const absl::Time start = executor_.Now();
  rpc::Response response;
  bool answered = false;
  while (!answered && executor_.Now() < start + kHandshakeTimeout) {
    rpc::Request request = call->request();
    request.timeout = start + kHandshakeTimeout - executor_.Now();
    const async::Future<rpc::Response> exchange = Exchange(std::move(request));
    response = co_await exchange;
    const bool lacks_service =
        response.status.code == core::Code::kUnimplemented && method.name != "Probe";
    answered =
        lacks_service || (response.ok() && !csi::SaysNotReady(method, response.body.value_or("")));
    if (!answered) co_await async::Sleep(kHandshakePause);
  }
  Ended({method.path, "", response.status, executor_.Now() - start});
  if (!answered) {
    response = rpc::Success(*csi::FullCapabilities(method));
    observers_.notable({.event = "answered",
                        .method = method.name,
                        .origin = core::Origin::kEngine,
                        .code = core::Code::kOk,
                        .duration = absl::ZeroDuration(),
                        .reason = "the plugin is not ready, and the engine would never ask again",
                        .cause = "not-ready"});
  }
  if (of_controller && response.body && (claims_attach_ || !open_))
    csi::ClaimAttach(*response.body);
  call->Answer(std::move(response));
}

void Router::LookUp(const CallPtr& call, const csi::MethodFacts& method) {
  absl::StatusOr<csi::Outgoing> amended = translator_.Amend(method, call->request());
  if (absl::IsDataLoss(amended.status())) return proxy_.Forward(call, call->TakeBody());
  if (!amended.ok()) return Refuse(*call, method, "bad-request", amended.status());
  if (!sentinel_.empty() && amended->volume_id == sentinel_) return call->Answer(rpc::Success(""));

  rpc::Proxy::Adjust restore;
  if (amended->amended) {
    restore = [call](rpc::Response& response) {
      csi::Translator::Restore(call->request(), response);
    };
  }
  std::string& body = amended->request.body;
  std::string kept = body.size() <= rpc::kMaxKeptBytes ? body : "";
  proxy_.Forward(call, std::move(body), std::move(kept), std::move(restore));
}

void Router::Refuse(rpc::Call& call, const csi::MethodFacts& method, const char* cause,
                    const absl::Status& why) const {
  call.Answer(rpc::Failure(base::Within("csi-shim", why)));
  observers_.notable({.event = "answered",
                      .method = method.name,
                      .origin = core::Origin::kEngine,
                      .code = why.code(),
                      .duration = absl::ZeroDuration(),
                      .reason = base::Why(why),
                      .cause = cause});
}

}  // namespace shim::serve
