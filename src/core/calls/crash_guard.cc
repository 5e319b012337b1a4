#include "core/calls/crash_guard.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "core/ledger/notes.h"

namespace shim::core {
namespace {

// A kill may be for a lack of memory that the call has caused, but most have other reasons.
constexpr int kBlameForKill = 1;
constexpr int kBlameForCrash = 4;
constexpr int kMostBlame = 2 * kBlameForCrash;
// When the plugin ends, the supervisor ends the proxy well within this time.
constexpr absl::Duration kTimeToEnd = absl::Seconds(2);
constexpr absl::Duration kStartTime = absl::Seconds(10);

struct Suspicion {
  bool under_way = false;
  int blame = 0;

  std::string Encode() const { return absl::StrCat(under_way ? "+" : "-", blame); }
  static Suspicion Decode(const std::string& text) {
    int blame = 0;
    return {text.starts_with('+'),
            !text.empty() && absl::SimpleAtoi(text.substr(1), &blame) ? blame : 0};
  }
};

// By KeyOf. The number is the note's format.
constexpr Notes<Suspicion> kSuspicions("suspect/1/");

constexpr char kRemedy[] =
    "mend or upgrade what crashes, and then restart the plugin with its shim";

std::string KeyOf(const Request& request) {
  std::string key = Name(request.method);
  for (const std::string& part : {request.volume_id, request.name, PlaceOf(request)}) {
    if (!part.empty()) absl::StrAppend(&key, " ", part);
  }
  return key;
}

Suspicion SuspicionOf(const Ledger& ledger, const std::string& key) {
  return kSuspicions.Get(ledger, key).value_or(Suspicion());
}

void Store(Ledger& ledger, const std::string& key, const Suspicion& suspicion) {
  if (!suspicion.under_way && suspicion.blame == 0) return kSuspicions.Erase(ledger, key);
  kSuspicions.Set(ledger, key, suspicion);
}

}  // namespace

CrashGuard::CrashGuard(const World& world, Ledger& ledger)
    : executor_(world.executor), ledger_(ledger), last_ending_(world.host.LastEnding()) {
  executor_.Spawn(Resume());
}

async::Task<> CrashGuard::Resume() {
  co_await ledger_.opened();
  for (const std::string& key : kSuspicions.Keys(ledger_)) {
    if (!under_way_.contains(key)) Store(ledger_, key, {false, BlameOf(key)});
  }
  last_ending_.reset();
}

int CrashGuard::BlameOf(const std::string& key) const {
  const Suspicion stored = SuspicionOf(ledger_, key);
  if (!last_ending_ || under_way_.contains(key)) return stored.blame;
  if (last_ending_ == Ending::kOrderly) return 0;
  if (!stored.under_way) return stored.blame;
  return stored.blame + (last_ending_ == Ending::kCrashed ? kBlameForCrash : kBlameForKill);
}

bool CrashGuard::IsSuspect(const Request& request) const {
  return BlameOf(KeyOf(request)) >= kBlameForCrash;
}

absl::Time CrashGuard::EndOfStart() const { return started_ + kStartTime; }

std::optional<Reason> CrashGuard::Check(const Request& request) const {
  if (BlameOf(KeyOf(request)) < kMostBlame) return std::nullopt;
  return Reason("crash", absl::StrCat("not sent again, as the plugin or the proxy has crashed "
                                      "during it more than once; ",
                                      kRemedy));
}

void CrashGuard::Begin(const Request& request) {
  const std::string key = KeyOf(request);
  Store(ledger_, key, {true, BlameOf(key)});
  under_way_[key] = ++begins_;
}

void CrashGuard::End(const Request& request) {
  const std::string key = KeyOf(request);
  under_way_.erase(key);
  Store(ledger_, key, {false, SuspicionOf(ledger_, key).blame});
}

void CrashGuard::End(const Request& request, const Answer& answer) {
  const std::string key = KeyOf(request);
  if (answer.code == Code::kUnavailable)
    return executor_.Spawn(EndUnlessPluginHasLeft(request, under_way_[key]));
  under_way_.erase(key);
  Store(ledger_, key, {});
}

// A plugin that has died answers as one that is only busy does.
async::Task<> CrashGuard::EndUnlessPluginHasLeft(Request request, uint64_t begun) {
  co_await async::Sleep(kTimeToEnd);
  const std::string key = KeyOf(request);
  const auto last = under_way_.find(key);
  Suspicion suspicion = SuspicionOf(ledger_, key);
  // It may as well have been restarted.
  if (begun <= lost_) suspicion.blame += kBlameForKill;
  Store(ledger_, key, suspicion);
  if (last != under_way_.end() && last->second == begun) End(request);
}

std::vector<Notice> CrashGuard::Notices() const {
  std::vector<Notice> notices;
  for (const std::string& key : kSuspicions.Keys(ledger_)) {
    if (SuspicionOf(ledger_, key).blame < kMostBlame) continue;
    notices.push_back({.topic = "crash",
                       .text = "the shim has given up the call " + key +
                               ", as the plugin or the proxy has crashed during it more than once",
                       .remedy = kRemedy,
                       .problem = true});
  }
  return notices;
}

}  // namespace shim::core
