#include "engines/swarm/disks/own_calls.h"

#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kSecretsPatience = absl::Seconds(20);

// Null if one has been removed. Only the secrets file can still have it then.
async::Task<absl::StatusOr<std::shared_ptr<const core::Wire>>> AskForSecrets(const OwnCalls& calls,
                                                                             SecretIds secrets) {
  const std::string sentinel = SentinelName(calls.driver, secrets);
  const auto create = calls.state.creates_with_secrets[sentinel];
  const absl::Status asked =
      create.ready() ? absl::OkStatus() : co_await calls.api.Store(Sentinel{secrets});
  if (absl::IsNotFound(asked)) co_return nullptr;
  const bool coming = asked.ok() || absl::IsAlreadyExists(asked);
  const auto wire = co_await create.Within(coming ? kSecretsPatience : absl::ZeroDuration());
  if (wire) co_return *wire;
  co_return absl::UnavailableError("Swarm has not handed over the volume's secrets" +
                                   (coming ? "" : ": " + base::Why(asked)));
}

}  // namespace

async::Task<core::Answer> OwnCalls::Send(core::Request request, SecretIds secrets,
                                         core::SendOptions options) const {
  core::CrashGuard& crashes = services.caller.crashes();
  if (!secrets.empty() && !crashes.Check(request)) {
    crashes.Begin(request);
    co_await services.ledger.Commit(/*sync=*/false);
    const auto wire = co_await AskForSecrets(*this, secrets);
    crashes.End(request);
    if (!wire.ok()) {
      co_return core::Answer{.code = core::Code::kUnavailable,
                             .message = "csi-shim: " + base::Why(wire.status()),
                             .from_shim = true};
    }
    request.wire = *wire;
  }
  core::Operation operation(services.operations, request, core::Origin::kShim);
  co_await operation.Wait();
  core::Answer answer = co_await services.caller.SendWith(operation, request, std::move(options));
  if (!answer.ok() && !answer.from_shim && !secrets.empty() && request.wire == nullptr) {
    answer.message +=
        "; a secret of the volume has been removed from Swarm, so put it into the secrets file";
  }
  co_return answer;
}

}  // namespace shim::swarm
