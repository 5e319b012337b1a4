#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "lib/base/status.h"
#include "orders.pb.h"

namespace shim::mover {

namespace pb = csishim::orders;

struct Key {
  std::string kind;
  std::string driver;
  std::string name;
};
Key KeyOf(const pb::Order& order);
Key KeyOf(const pb::Unfinished& unfinished);
Key KeyOf(const pb::LastBackup& last);
Key KeyOf(const pb::NomadSnapshot& snapshot);

struct Entry {
  std::string kind;
  std::string text;
  std::string id;       // The engine's.
  int64_t version = 0;  // 0 until it is stored.
};

// Swarm's configs, Nomad's Variables, or a host's file.
class Store {
 public:
  virtual ~Store() = default;

  // At least those of that plugin.
  virtual absl::StatusOr<std::vector<Entry>> List(const std::string& driver) const = 0;
  // With version 0 if there is none.
  virtual absl::StatusOr<Entry> Read(const Key& key) const = 0;
  // It fails unless the entry still has its version.
  virtual absl::Status Write(const Key& key, const Entry& entry) const = 0;
  virtual absl::Status Remove(const Key& key, const Entry& entry) const = 0;
};

inline constexpr int kFormat = 1;

std::string Encode(const google::protobuf::Message& message);
bool Decode(const std::string& text, google::protobuf::Message& message);

// Those of another format are left alone.
template <typename T>
std::vector<T> AllOf(const std::vector<Entry>& entries) {
  std::vector<T> all;
  for (const Entry& entry : entries) {
    T one;
    if (entry.kind == KeyOf(one).kind && Decode(entry.text, one) && one.format() == kFormat)
      all.push_back(std::move(one));
  }
  return all;
}

// What is stored under the key of `like`.
template <typename T>
absl::StatusOr<std::optional<T>> Load(const Store& store, const T& like) {
  ASSIGN_OR_RETURN(const Entry entry, store.Read(KeyOf(like)));
  const std::vector<T> found = AllOf<T>({entry});
  return found.empty() ? std::nullopt : std::optional(found.front());
}

// Lets `edit` change, create or remove that. It fails if another process has come in between.
template <typename T, typename Edit>
absl::Status Change(const Store& store, const T& like, const Edit& edit) {
  const Key key = KeyOf(like);
  ASSIGN_OR_RETURN(Entry entry, store.Read(key));
  const std::vector<T> found = AllOf<T>({entry});
  if (entry.version != 0 && found.empty())
    return absl::FailedPreconditionError("a newer csi-shim has stored " + key.name);
  std::optional<T> value = found.empty() ? std::nullopt : std::optional(found.front());
  const std::string before = value ? Encode(*value) : "";
  RETURN_IF_ERROR(edit(value));
  if (!value) return entry.version == 0 ? absl::OkStatus() : store.Remove(key, entry);
  value->set_format(kFormat);
  entry.text = Encode(*value);
  if (entry.text.empty()) return absl::InvalidArgumentError("a name or an option is not UTF-8");
  const absl::Status written = entry.text == before ? absl::OkStatus() : store.Write(key, entry);
  const bool raced = absl::IsAlreadyExists(written) || absl::IsNotFound(written);
  return raced ? absl::AbortedError(written.message()) : written;
}

template <typename T>
absl::Status Put(const Store& store, const T& value) {
  return Change(store, value, [&](std::optional<T>& stored) {
    stored = value;
    return absl::OkStatus();
  });
}

template <typename T>
absl::Status Erase(const Store& store, const T& like) {
  return Change(store, like, [](std::optional<T>& stored) {
    stored.reset();
    return absl::OkStatus();
  });
}

}  // namespace shim::mover
