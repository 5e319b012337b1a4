#include "commands/reach/relay.h"

#include <absl/strings/escaping.h>
#include <unistd.h>

#include <istream>
#include <ostream>

#include "lib/base/status.h"
#include "relay.pb.h"

namespace shim::reach {
namespace {

using relay::Answer;
using relay::Question;

constexpr int kLinesInAnswer = 2000;
constexpr unsigned kLongestIdleSeconds = 600;

// Nomad may never end the input of a relay whose command was killed, and a relay counts against the
// memory of the plugin's task.
bool AwaitQuestion(std::istream& in, std::string& line) {
  alarm(kLongestIdleSeconds);
  std::getline(in, line);
  alarm(0);
  return !in.fail();
}

template <typename List>
std::set<std::string> SetOf(const List& list) {
  return {list.begin(), list.end()};
}

class Relay {
 public:
  explicit Relay(const Folder& folder) : folder_(folder) {}

  absl::Status Handle(const Question& question, Answer& answer) {
    switch (question.kind_case()) {
      case Question::kSockets:
        return ListSockets(answer);
      case Question::kCall:
        return Call(question.call(), answer);
      case Question::kLedger:
        return ReadLedger(question.ledger(), answer);
      case Question::kOpenTrace:
        return OpenTrace(question.open_trace());
      case Question::kReadTrace:
        return ReadTrace(answer);
      case Question::KIND_NOT_SET:
        break;
    }
    return absl::UnimplementedError("the shim there is too old for this command");
  }

 private:
  absl::Status ListSockets(Answer& answer) {
    ASSIGN_OR_RETURN(clients_, folder_.Clients());
    answer.add_lines(folder_.path());
    for (const admin::Client& client : clients_) answer.add_lines(client.path());
    return absl::OkStatus();
  }

  absl::Status Call(const Question::Call& call, Answer& answer) const {
    const auto client = std::ranges::find(clients_, call.socket(), &admin::Client::path);
    if (client == clients_.end()) return absl::UnavailableError("it has stopped");
    rpc::Request request = {.method = call.method(), .body = call.body()};
    if (call.has_timeout_ms()) request.timeout = absl::Milliseconds(call.timeout_ms());
    const rpc::Response response = client->transport()(request);
    answer.set_body(response.body.value_or(""));
    return rpc::ToStatus(response.status);
  }

  absl::Status ReadLedger(const Question::Ledger& asked, Answer& answer) const {
    ASSIGN_OR_RETURN(const api::Report report, folder_.ReadLedger(asked.no_answer()));
    answer.set_body(report.SerializeAsString());
    return absl::OkStatus();
  }

  absl::Status OpenTrace(const Question::OpenTrace& asked) {
    const trace::Filter filter = {.volumes = SetOf(asked.volumes()),
                                  .methods = SetOf(asked.methods()),
                                  .nodes = SetOf(asked.nodes()),
                                  .on_own_node = asked.on_own_node(),
                                  .since = absl::FromUnixMicros(asked.since_us()),
                                  .until = absl::FromUnixMicros(asked.until_us()),
                                  .errors = asked.errors()};
    ASSIGN_OR_RETURN(trace_, folder_.OpenTrace(asked.name(), filter));
    return absl::OkStatus();
  }

  absl::Status ReadTrace(Answer& answer) const {
    if (!trace_) return absl::UnavailableError("the connection to it was lost");
    while (answer.lines_size() < kLinesInAnswer) {
      ASSIGN_OR_RETURN(const std::optional<trace::Entry> entry, trace_());
      if (!entry) break;
      answer.add_lines(trace::Encode(*entry));
    }
    return absl::OkStatus();
  }

  const Folder& folder_;
  std::vector<admin::Client> clients_;
  TraceSource trace_;
};

}  // namespace

void RunRelay(const Folder& folder, std::istream& in, std::ostream& out) {
  Relay relay(folder);
  out << kGreeting << '\n' << std::flush;
  for (std::string line, bytes; AwaitQuestion(in, line);) {
    Question question;
    if (!absl::Base64Unescape(line, &bytes) || !question.ParseFromString(bytes)) return;
    Answer answer;
    const absl::Status status = relay.Handle(question, answer);
    answer.set_code(status.raw_code());
    answer.set_error(base::Why(status));
    out << absl::Base64Escape(answer.SerializeAsString()) << '\n' << std::flush;
  }
}

}  // namespace shim::reach
