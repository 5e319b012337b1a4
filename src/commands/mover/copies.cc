#include "commands/mover/copies.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <openssl/rand.h>

#include "commands/copy/protocol.h"
#include "commands/mover/volumes.h"

namespace shim::mover {
namespace {

constexpr int kMemoryMib = 256;
constexpr int kUsageError = 2;
constexpr char kLoopback[] = "127.0.0.1";

tasks::Spec SpecOf(const pb::Request& request, const std::string& role) {
  return {.role = role,
          .image = request.image(),
          .program = request.program(),
          .arguments = {"copy-task", role},
          .memory_mib = kMemoryMib};
}

// The numbers of the last line that starts with that word.
std::optional<std::vector<int64_t>> Said(const RunTask& task, const std::string& word) {
  std::optional<std::vector<int64_t>> numbers;
  for (const std::string& line : LinesOf(task.output())) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    if (words.front() != word) continue;
    numbers.emplace(2, 0);
    for (size_t i = 1; i < std::min<size_t>(words.size(), 3); ++i)
      std::ignore = absl::SimpleAtoi(words[i], &(*numbers)[i - 1]);
  }
  return numbers;
}

absl::Status FailureOf(const RunTask& task) {
  if (task.state().exit_status == kUsageError)
    return task.Failure("its node has an earlier version of csi-shim");
  const std::vector<std::string> lines = LinesOf(task.output());
  return task.Failure(lines.empty() ? ""
                                    : std::string(absl::StripPrefix(lines.back(), "csi-shim: ")));
}

absl::StatusOr<Volume> LocalSource(Control& control, std::string& node_id) {
  const pb::Request& request = control.request();
  ASSIGN_OR_RETURN(const Node node,
                   control.Get([&] { return control.platform.FindNode(request.source_node()); }));
  node_id = node.id;
  RunTask look(control, SpecOf(request, "look"));
  look.spec.arguments.push_back("--local=" + request.source());
  look.spec.node_id = node.id;
  look.spec.docker_socket = true;
  RETURN_IF_ERROR(look.Finish([](const std::string&) { return "looking at the source"; }));
  if (!look.has_succeeded()) return FailureOf(look);
  return Volume{.bound = true,
                .mount = {.volume = request.source(), .local = true, .read_only = true}};
}

// One task reads and one writes. The second goes to the first one's node if its volume can.
class Pair {
 public:
  Pair(Control& control, const Volume& source, const std::string& source_node, const Volume& target)
      : control_(control),
        send_(control, SpecOf(control.request(), "send"), source.name),
        fill_(control, SpecOf(control.request(), core::kFillRole), target.name),
        first_(source.bound ? send_ : fill_),
        second_(source.bound ? fill_ : send_),
        apart_(source.bound && target.bound) {
    send_.spec.node_id = source_node;
    send_.spec.mount = source.mount;
    fill_.spec.mount = target.mount;
    std::string key(32, '\0');
    RAND_bytes(reinterpret_cast<unsigned char*>(key.data()), static_cast<int>(key.size()));
    for (RunTask* task : {&send_, &fill_}) {
      task->spec.network = true;
      task->spec.environment[copy::kKeyVariable] = absl::BytesToHexString(key);
    }
  }

  const RunTask& fill() const { return fill_; }
  // Only then can this runner go on with them, as the key is stored nowhere.
  absl::StatusOr<bool> IsStarted() { return second_.Exists(); }

  absl::Status Start() {
    first_.spec.arguments.push_back(absl::StrCat("--listen=", apart_ ? "*" : kLoopback));
    RETURN_IF_ERROR(first_.Start());
    const auto listens = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(std::string awaited, first_.Look());
      if (first_.has_ended()) return FailureOf(first_);
      if (!awaited.empty()) return awaited;
      return Said(first_, copy::kListens) ? "" : "starting its task";
    };
    RETURN_IF_ERROR(control_.Await(listens, absl::InfiniteDuration()));
    const std::string& node_id = first_.state().node_id;
    ASSIGN_OR_RETURN(const Node node,
                     control_.Get([&] { return control_.platform.FindNode(node_id); }));
    if (!apart_) second_.spec.node_id = node_id;
    second_.spec.arguments.push_back(absl::StrCat("--connect=", apart_ ? node.address : kLoopback,
                                                  ":", Said(first_, copy::kListens)->front()));
    return second_.Start();
  }

  absl::Status Finish() {
    RETURN_IF_ERROR(control_.Await([this] { return Look(); }, absl::InfiniteDuration()));
    const std::vector<int64_t> copied =
        Said(fill_, copy::kCopied).value_or(std::vector<int64_t>(2));
    control_.outcome().set_files(static_cast<double>(copied[0]));
    control_.outcome().set_bytes(static_cast<double>(copied[1]));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::string> Look() {
    ASSIGN_OR_RETURN(std::string awaited, fill_.Look());
    if (fill_.has_succeeded()) return "";
    if (Said(fill_, copy::kChecks) && !fill_.has_ended()) return "checking the copy";
    if (fill_.has_ended() && fill_.state().exit_status != copy::kPeerLost) return FailureOf(fill_);
    ASSIGN_OR_RETURN(const std::string sender, send_.Look());
    const bool sender_knows =
        !send_.has_succeeded() && send_.state().exit_status != copy::kPeerLost;
    if (send_.has_ended() && sender_knows) return FailureOf(send_);
    if (send_.has_ended() && fill_.has_ended()) return FailureOf(fill_);
    if (awaited.empty()) awaited = sender;
    const auto sent = Said(send_, copy::kSent);
    if (!awaited.empty() || !sent) return awaited.empty() ? "copying" : awaited;
    return absl::StrCat("copying: ", base::SizeText((*sent)[0]), " of ",
                        base::SizeText((*sent)[1]));
  }

  Control& control_;
  RunTask send_;
  RunTask fill_;
  RunTask& first_;  // It listens.
  RunTask& second_;
  const bool apart_;
};

}  // namespace

absl::Status Fill(Control& control, const RunTask& fill,
                  const std::function<absl::Status()>& work) {
  const bool was_untouched = control.run().frees_target();
  control.run().set_frees_target(false);
  absl::Status status = work();
  // It may start at any moment until it is removed, unless the engine has given it up.
  const bool never_ran = !fill.may_have_run() && !absl::IsCancelled(status);
  control.run().set_frees_target(status.ok() || fill.state().exit_status == copy::kHasData ||
                                 (was_untouched && never_ran));
  return status;
}

absl::Status Copy(Control& control) {
  Volume source;
  std::string node_id;
  if (control.request().source_node().empty()) {
    ASSIGN_OR_RETURN(const Volume found, FindSource(control));
    ASSIGN_OR_RETURN(source, HoldStill(control, found, /*prefers_scratch=*/false));
  } else {
    ASSIGN_OR_RETURN(source, LocalSource(control, node_id));
  }
  ASSIGN_OR_RETURN(const Volume target, ReserveTarget(control));
  std::optional<Pair> pair(std::in_place, control, source, node_id, target);
  ASSIGN_OR_RETURN(const bool started, pair->IsStarted());
  if (!started) {
    RETURN_IF_ERROR(RemoveTasks(control, absl::Minutes(10)));
    pair.emplace(control, source, node_id, target);
  }
  return Fill(control, pair->fill(), [&] {
    if (!started) RETURN_IF_ERROR(pair->Start());
    return pair->Finish();
  });
}

}  // namespace shim::mover
