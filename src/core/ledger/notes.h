#pragma once

#include "core/ledger/ledger.h"

namespace shim::core {

// For a note whose presence says it all.
struct Flag {
  std::string Encode() const { return ""; }
  static Flag Decode(const std::string& /*text*/) { return {}; }
};

// One kind of thing that an engine's rules keep in the ledger, by key. `T` is a string, or has
// Encode and Decode. The prefix and the encoding are part of the ledger's format.
template <typename T>
class Notes {
 public:
  explicit constexpr Notes(std::string_view prefix) : prefix_(prefix) {}

  std::optional<T> Get(const Ledger& ledger, const std::string& key) const {
    const auto note = ledger.notes_.find(Stored(key));
    if (note == ledger.notes_.end()) return std::nullopt;
    if constexpr (std::is_same_v<T, std::string>) {
      return note->second;
    } else {
      return T::Decode(note->second);
    }
  }

  bool Has(const Ledger& ledger, const std::string& key) const {
    return ledger.notes_.contains(Stored(key));
  }

  std::vector<std::string> Keys(const Ledger& ledger) const { return Keys(ledger.notes_); }
  std::vector<std::string> Keys(const std::map<std::string, std::string>& notes) const {
    std::vector<std::string> keys;
    for (auto note = notes.lower_bound(Stored(""));
         note != notes.end() && note->first.starts_with(prefix_); ++note) {
      keys.push_back(note->first.substr(prefix_.size()));
    }
    return keys;
  }

  void Set(Ledger& ledger, const std::string& key, const T& value = {}) const {
    if constexpr (std::is_same_v<T, std::string>) {
      ledger.Note(Stored(key), value);
    } else {
      ledger.Note(Stored(key), value.Encode());
    }
  }

  void Erase(Ledger& ledger, const std::string& key) const {
    ledger.Note(Stored(key), std::nullopt);
  }

 private:
  std::string Stored(const std::string& key) const { return std::string(prefix_) + key; }

  std::string_view prefix_;
};

}  // namespace shim::core
