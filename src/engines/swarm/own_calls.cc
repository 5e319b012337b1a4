#include "engines/swarm/own_calls.h"

#include "base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kSecretsPatience = absl::Seconds(20);

}  // namespace

async::Task<core::Answer> OwnCalls::Send(core::Request request, SecretIds secrets,
                                         core::SendOptions options) const {
  if (!secrets.empty()) {
    const std::string sentinel = kSentinelPrefix + SecretsMark(secrets);
    const auto create = state.creates_with_secrets[sentinel];
    const absl::Status asked =
        create.ready() ? absl::OkStatus() : co_await api.CreateSentinelWith(sentinel, secrets);
    // If one has been removed, only the secrets file can still have it.
    if (!absl::IsNotFound(asked)) {
      const bool coming = asked.ok() || absl::IsAlreadyExists(asked);
      const auto wire = co_await create.Within(coming ? kSecretsPatience : absl::ZeroDuration());
      if (!wire) {
        co_return core::Refusal(core::Code::kUnavailable,
                                "csi-shim: Swarm has not handed over the volume's secrets" +
                                    (coming ? "" : ": " + base::Why(asked)));
      }
      request.wire = *wire;
    }
  }
  core::Operation operation(operations, request, core::Origin::kShim);
  co_await operation.Wait();
  co_return co_await caller.SendWith(operation, request, std::move(options));
}

}  // namespace shim::swarm
