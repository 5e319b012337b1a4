#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

#include <deque>
#include <mutex>

#include "commands/reach/relay.h"
#include "lib/base/status.h"
#include "relay.pb.h"

namespace shim::reach {
namespace {

using relay::Answer;
using relay::Question;

// For the way there and back, besides the time that the question takes.
constexpr absl::Duration kWayTimeout = absl::Seconds(10);
constexpr absl::Duration kReadTimeout = absl::Minutes(1);
constexpr int kMostStarts = 5;
constexpr size_t kMaxLineBytes = size_t{2} * rpc::kMaxMessageBytes;

class Connection {
 public:
  explicit Connection(StartRelay start) : start_(std::move(start)) {}

  absl::StatusOr<Answer> Ask(const Question& question, absl::Duration timeout) {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(refused_);
    absl::StatusOr<Answer> answer = Exchange(question, timeout + kWayTimeout);
    if (!answer.ok()) stream_.reset();
    if (absl::IsNotFound(answer.status()) || absl::IsPermissionDenied(answer.status()))
      refused_ = answer.status();
    if (!answer.ok() || answer->code() == 0) return answer;
    return absl::Status(static_cast<absl::StatusCode>(answer->code()), answer->error());
  }

 private:
  absl::Status Start() {
    absl::StatusOr<std::string> first = absl::AbortedError("");
    for (int start = 0; start < kMostStarts && absl::IsAborted(first.status()); ++start) {
      unread_.clear();
      ASSIGN_OR_RETURN(stream_, start_());
      first = ReadLine(kWayTimeout);
    }
    if (first.value_or("") == kGreeting) return absl::OkStatus();
    // Each of the engines' drivers has its own way to say that it could not run the program.
    const std::string said = base::Printable(first.value_or(base::Why(first.status())));
    if (absl::StrContains(said, "no such file") || absl::StrContains(said, "unknown command"))
      return absl::NotFoundError("the plugin has no shim, or one that is too old to be asked");
    return first.ok() ? absl::UnavailableError(said) : first.status();
  }

  absl::StatusOr<Answer> Exchange(const Question& question, absl::Duration timeout) {
    if (stream_ == nullptr) RETURN_IF_ERROR(Start());
    RETURN_IF_ERROR(
        stream_->Write(absl::Base64Escape(question.SerializeAsString()) + "\n", kWayTimeout));
    ASSIGN_OR_RETURN(const std::string line, ReadLine(timeout));
    Answer answer;
    if (std::string bytes; absl::Base64Unescape(line, &bytes) && answer.ParseFromString(bytes))
      return answer;
    return absl::UnavailableError("its relay says: " + base::Printable(line.substr(0, 400)));
  }

  absl::StatusOr<std::string> ReadLine(absl::Duration timeout) {
    size_t end = unread_.find('\n');
    while (end == std::string::npos) {
      const size_t searched = unread_.size();
      if (searched > kMaxLineBytes) return absl::ResourceExhaustedError("its answer is too long");
      ASSIGN_OR_RETURN(const std::string more, stream_->Read(timeout));
      end = (unread_ += more).find('\n', searched);
    }
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
  }

  const StartRelay start_;
  std::mutex mutex_;
  std::unique_ptr<http::Stream> stream_;
  std::string unread_;
  absl::Status refused_;  // Trying again would only fill the engine's log.
};

rpc::Response Call(Connection& connection, const std::string& socket, const rpc::Request& request) {
  Question question;
  Question::Call& call = *question.mutable_call();
  call.set_socket(socket);
  call.set_method(request.method);
  call.set_body(request.body);
  if (request.timeout != absl::InfiniteDuration())
    call.set_timeout_ms(absl::ToInt64Milliseconds(request.timeout));
  const absl::StatusOr<Answer> answer = connection.Ask(question, request.timeout);
  return answer.ok() ? rpc::Success(answer->body()) : rpc::Failure(answer.status());
}

absl::StatusOr<std::optional<trace::Entry>> NextEntry(Connection& connection,
                                                      std::deque<std::string>& lines) {
  if (lines.empty()) {
    Question question;
    question.mutable_read_trace();
    ASSIGN_OR_RETURN(const Answer answer, connection.Ask(question, kReadTimeout));
    lines.assign(answer.lines().begin(), answer.lines().end());
  }
  if (lines.empty()) return std::nullopt;
  std::optional<trace::Entry> entry = trace::Decode(lines.front());
  lines.pop_front();
  return entry;
}

class Remote final : public Folder {
 public:
  explicit Remote(StartRelay start) : connection_(std::make_shared<Connection>(std::move(start))) {}

  absl::StatusOr<std::vector<admin::Client>> Clients() const override {
    Question question;
    question.mutable_sockets();
    ASSIGN_OR_RETURN(const Answer answer, connection_->Ask(question, absl::ZeroDuration()));
    std::vector<admin::Client> clients;
    for (const std::string& path : answer.lines()) {
      if (&path == &answer.lines(0)) {
        path_ = path;
        continue;
      }
      clients.emplace_back(path, node, [connection = connection_, path](const auto& request) {
        return Call(*connection, path, request);
      });
    }
    return clients;
  }

  absl::StatusOr<api::Report> ReadLedger(const std::string& no_answer) const override {
    Question question;
    question.mutable_ledger()->set_no_answer(base::Utf8(no_answer));
    ASSIGN_OR_RETURN(const Answer answer, connection_->Ask(question, kReadTimeout));
    api::Report report;
    if (!report.ParseFromString(answer.body()) || report.shims_size() != 1)
      return absl::UnavailableError("its ledger's report does not decode");
    report.mutable_shims(0)->set_node(base::Utf8(node));
    return report;
  }

  absl::StatusOr<TraceSource> OpenTrace(const std::string& name,
                                        trace::Filter filter) const override {
    Question question;
    Question::OpenTrace& open = *question.mutable_open_trace();
    open.set_name(name);
    for (const std::string& volume : filter.volumes) open.add_volumes(base::Utf8(volume));
    for (const std::string& method : filter.methods) open.add_methods(method);
    for (const std::string& id : filter.nodes) open.add_nodes(base::Utf8(id));
    open.set_on_own_node(filter.on_own_node);
    open.set_since_us(absl::ToUnixMicros(filter.since));
    open.set_until_us(absl::ToUnixMicros(filter.until));
    open.set_errors(filter.errors);
    RETURN_IF_ERROR(connection_->Ask(question, absl::ZeroDuration()).status());
    return [connection = connection_, lines = std::deque<std::string>()]() mutable {
      return NextEntry(*connection, lines);
    };
  }

  std::string path() const override { return path_; }

 private:
  const std::shared_ptr<Connection> connection_;
  mutable std::string path_;
};

}  // namespace

std::shared_ptr<const Folder> RemoteFolder(std::string plugin, std::string node, StartRelay start) {
  auto folder = std::make_shared<Remote>(std::move(start));
  folder->plugin = std::move(plugin);
  folder->node = std::move(node);
  return folder;
}

}  // namespace shim::reach
