#include "core/calls/forced.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "core/ledger/notes.h"

namespace shim::core {
namespace {

constexpr absl::Duration kMemory = absl::Hours(24);
// The detach, its repeats and the next mount are all one event.
constexpr absl::Duration kSameEvent = absl::Minutes(10);

struct Forced {
  absl::Time time;
  std::string node;

  std::string Encode() const { return absl::StrCat(absl::ToUnixSeconds(time), " ", node); }
  static Forced Decode(const std::string& text) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(' ', 1));
    int64_t seconds = 0;
    return {absl::FromUnixSeconds(absl::SimpleAtoi(parts.first, &seconds) ? seconds : 0),
            parts.second};
  }
};

// By volume. The number is the note's format.
constexpr Notes<Forced> kForced("forced/1/");

}  // namespace

void NoteForced(Ledger& ledger, const Tracer& tracer, const std::string& volume_id,
                const std::string& node) {
  const std::optional<Forced> last = kForced.Get(ledger, volume_id);
  if (last && last->node == node && ledger.WallClock() - last->time < kSameEvent) return;
  kForced.Set(ledger, volume_id, {ledger.WallClock(), node});
  tracer.Write({.event = "forced",
                .volume_id = volume_id,
                .reason = "taken from node " + node + ", which had not unmounted it",
                .cause = "forced"});
}

std::vector<Notice> ForcedNotices(const Ledger& ledger) {
  std::vector<Notice> notices;
  for (const std::string& id : kForced.Keys(ledger)) {
    const Forced forced = *kForced.Get(ledger, id);
    notices.push_back(
        {"forced",
         absl::StrCat("the volume ", id, " was taken from node ", forced.node, " at ",
                      absl::FormatTime("%Y-%m-%d %H:%M UTC", forced.time, absl::UTCTimeZone()),
                      ", although that node had not unmounted it"),
         "none is needed if that node was off; if not, stop it and check the volume's data"});
  }
  return notices;
}

void ExpireForced(Ledger& ledger) {
  for (const std::string& id : kForced.Keys(ledger)) {
    if (ledger.WallClock() - kForced.Get(ledger, id)->time > kMemory) kForced.Erase(ledger, id);
  }
}

}  // namespace shim::core
