#include "commands/mover/config_store.h"

#include <absl/strings/str_cat.h>

#include "engines/swarm/api/entries.h"
#include "engines/swarm/api/specs.h"

namespace shim::mover {
namespace {

using http::Json;

Entry EntryOf(const Json& config) {
  const Json& labels = http::At(config, {"Spec", "Labels"});
  return {http::Text(labels, {swarm_api::kRoleLabel}), http::Text(labels, {swarm_api::kEntryLabel}),
          http::Text(config, {"ID"}), http::Number(config, {"Version", "Index"})};
}

Json SpecOf(const Key& key, const std::string& text) {
  return swarm_api::EntrySpec(key.driver, key.kind, key.name, text);
}

}  // namespace

absl::StatusOr<Json> ConfigStore::Configs(const std::string& filter,
                                          const std::string& value) const {
  return host_ ? host_->Load() : docker_.Get("/configs" + docker::Where({{filter, value}}));
}

absl::StatusOr<std::vector<Entry>> ConfigStore::List(const std::string& /*driver*/) const {
  ASSIGN_OR_RETURN(const Json configs, Configs("label", swarm_api::kEntryLabel));
  std::vector<Entry> entries;
  for (const Json& config : http::Items(configs)) entries.push_back(EntryOf(config));
  return entries;
}

// Dockerd would log an error for each read of a config that is missing.
absl::StatusOr<Entry> ConfigStore::Read(const Key& key) const {
  const std::string name = http::Text(SpecOf(key, ""), {"Name"});
  ASSIGN_OR_RETURN(const Json configs, Configs("name", name));
  for (const Json& config : http::Items(configs)) {
    if (http::Text(config, {"Spec", "Name"}) == name) return EntryOf(config);
  }
  return Entry();
}

absl::Status ConfigStore::Write(const Key& key, const Entry& entry) const {
  const Json spec = SpecOf(key, entry.text);
  if (host_) return host_->Put(spec, entry.id, entry.version);
  const std::string action =
      entry.id.empty() ? "create" : absl::StrCat(entry.id, "/update?version=", entry.version);
  return docker_.Post("/configs/" + action, spec).status();
}

absl::Status ConfigStore::Remove(const Key& /*key*/, const Entry& entry) const {
  return host_ ? host_->Remove(entry.id) : docker_.Remove("/configs/" + entry.id);
}

}  // namespace shim::mover
