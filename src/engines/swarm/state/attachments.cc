#include "engines/swarm/state/attachments.h"

#include <array>

namespace shim::swarm {

AttachState After(AttachState state, AttachEvent event) {
  using enum AttachState;
  // clang-format off
  constexpr std::array<std::array<AttachState, 9>, 7> kNext = {{
      //                  ask     refuse reach refuse user decline    grant        drop      lapse   detach  new term
      /* plain        */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kGranted,    kDropped, kPlain, kPlain, kPlain},
      /* asked        */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kGranted,    kDropped, kPlain, kPlain, kPlain},
      /* out of reach */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kOutOfReach, kDropped, kPlain, kPlain, kPlain},
      /* kept out     */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kKeptOut,    kDropped, kPlain, kPlain, kPlain},
      /* declined     */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kGranted,    kDropped, kPlain, kPlain, kDeclined},
      /* granted      */ {kAsked, kOutOfReach, kKeptOut,   kDeclined, kGranted,    kDropped, kPlain, kPlain, kPlain},
      /* dropped      */ {kAsked, kOutOfReach, kKeptOut,   kDropped,  kGranted,    kDropped, kPlain, kPlain, kDropped}}};
  // clang-format on
  return kNext.at(static_cast<size_t>(state)).at(static_cast<size_t>(event));
}

Attachment Attachments::Of(const AttachKey& key) const {
  const auto found = records_.find(key);
  return found == records_.end() ? Attachment() : found->second;
}

void Attachments::Apply(const AttachKey& key, AttachEvent event, Grant grant) {
  const AttachState before = Of(key).state;
  const AttachState after = After(before, event);
  if (after == AttachState::kPlain) {
    records_.erase(key);
  } else if (after != before) {
    records_[key] = {after, clock_.Now(), std::move(grant)};
  }
}

void Attachments::ApplyToAll(AttachEvent event) {
  for (const auto& [key, record] : std::map(records_)) Apply(key, event);
}

void Attachments::LapseIf(AttachState state,
                          const std::function<bool(const AttachKey&, const Attachment&)>& is_over) {
  std::erase_if(records_, [&](const auto& entry) {
    return entry.second.state == state && is_over(entry.first, entry.second);
  });
}

}  // namespace shim::swarm
