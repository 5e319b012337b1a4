#include "proxy/csi/request.h"

#include <absl/strings/match.h>

#include "fuzz/targets.h"
#include "proxy/csi/amend.h"
#include "proxy/csi/identity.h"
#include "proxy/csi/translator.h"
#include "proxy/trace/entry.h"

namespace shim::fuzz {
namespace {

const csi::MethodFacts* MethodNamed(const std::string& name) {
  for (const char* service : {"Controller", "Node", "GroupController", "SnapshotMetadata"}) {
    if (const auto* method = csi::FindMethod(std::string("/csi.v1.") + service + "/" + name)) {
      return method;
    }
  }
  return nullptr;
}

void CheckForwarded(const csi::MethodFacts& method, const std::string& body,
                    const csi::Outgoing& sent) {
  MUST_HOLD(sent.amended || sent.request.body == body);
  const auto message = csi::ParseRequest(method, sent.request.body);
  MUST_HOLD(message != nullptr && csi::OptionKeysIn(*message).empty());
}

void Change(const csi::Translator& translator, const csi::MethodFacts& method,
            const std::string& body) {
  std::string taken = body;
  const absl::StatusOr<core::Request> request = translator.Decode(method, taken, {});
  if (!request.ok()) return MUST_HOLD(taken == body);
  const csi::Outgoing sent = translator.Encode(*request);
  CheckForwarded(method, body, sent);

  std::string rewritten = csi::KeyOf(*request);
  MUST_HOLD(translator.Decode(method, rewritten, {}).value().digest == request->digest);

  // The same bytes stand for the plugin's answer, and for an error that quotes everything.
  core::Answer answer = translator.Read(*request, sent, rpc::Success(body));
  const rpc::Response reply = csi::Translator::Reply(*request, answer);
  if (!answer.sealed.empty()) {
    answer.wire = nullptr;
    MUST_HOLD(csi::Translator::Reply(*request, answer).body == reply.body);
  }
  const std::string error =
      translator.Read(*request, sent, rpc::Failure(core::Code::kInternal, body)).message;
  for (const auto& [key, secret] : sent.secrets) {
    // Others may be a part of the words that stand in for them.
    const bool distinct = secret.size() > 4 && secret.find_first_of("<>.") == std::string::npos;
    const bool in_a_name =
        std::any_of(sent.hidden.begin(), sent.hidden.end(),
                    [&s = secret](auto& one) { return absl::StrContains(one.second, s); });
    MUST_HOLD(!distinct || in_a_name || !absl::StrContains(error, secret));
  }
  const std::string line =
      trace::Encode({absl::UnixEpoch(), {.volume_id = request->volume_id, .error = error}});
  MUST_HOLD(line.find('\n') == std::string::npos && trace::Decode(line).has_value());
}

}  // namespace

// A method's name, a newline, and a message.
void Request(const std::string& input) {
  const size_t newline = input.find('\n');
  const csi::MethodFacts* method = MethodNamed(input.substr(0, newline));
  if (method == nullptr || newline == std::string::npos) return;
  const std::string body = input.substr(newline + 1);
  csi::Keyring keyring("");
  const csi::Translator translator(keyring);
  translator.Describe(method, body, body);
  if (method->change) return Change(translator, *method, body);

  const rpc::Request request = {method->path, body};
  if (const auto sent = translator.Amend(*method, request); sent.ok()) {
    CheckForwarded(*method, body, *sent);
  }
  rpc::Response response = rpc::Success(body);
  csi::Translator::Restore(request, response);
  csi::ClaimAttach(*response.body);
}

}  // namespace shim::fuzz
