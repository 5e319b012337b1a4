#include "commands/mover/variable_store.h"

#include <absl/strings/str_cat.h>

#include "commands/tasks/nomad_tasks.h"
#include "engines/nomad/state/names.h"

namespace shim::mover {
namespace {

using http::Json;

constexpr char kRoot[] = "csi-shim-data/entries/";

std::string PathOf(const Key& key) {
  // The nodes have to read these.
  if (key.kind == KeyOf(pb::Unfinished()).kind)
    return nomad::Paths(key.driver).Unfinished(tasks::SplitName(key.name));
  return absl::StrCat(kRoot, nomad::Key(key.driver), "/", key.kind, "/", nomad::Key(key.name));
}

nomad_api::Call CallFor(const std::string& method, const std::string& path) {
  return {.what = "use the Variables of copies and backups",
          .right = "the rights of backup.policy.hcl",
          .method = method,
          .path = path,
          .query = {{"namespace", nomad::kHomeNamespace}}};
}

}  // namespace

absl::StatusOr<Entry> VariableStore::ReadAt(const std::string& path) const {
  ASSIGN_OR_RETURN(const Json one,
                   session_.Get(CallFor("GET", "/v1/var/" + path), "variable not found"));
  return Entry{http::Text(one, {"Items", "kind"}), http::Text(one, {"Items", "entry"}), path,
               http::Number(one, {"ModifyIndex"})};
}

absl::StatusOr<std::vector<Entry>> VariableStore::List(const std::string& driver) const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Entry> fresh;
  const auto add = [&](const Json& listed) -> absl::Status {
    const std::string path = http::Text(listed, {"Path"});
    fresh[path] = listed_[path];
    if (fresh[path].version == http::Number(listed, {"ModifyIndex"})) return absl::OkStatus();
    ASSIGN_OR_RETURN(fresh[path], ReadAt(path));
    return absl::OkStatus();
  };
  for (const std::string& prefix : {std::string(kRoot), nomad::Paths(driver).Unfinished()}) {
    nomad_api::Call list = CallFor("GET", "/v1/vars");
    list.query["prefix"] = prefix;
    RETURN_IF_ERROR(session_.List(list, add).status());
  }
  listed_ = std::move(fresh);
  std::vector<Entry> entries;
  entries.reserve(listed_.size());
  for (const auto& [path, entry] : listed_) entries.push_back(entry);
  return entries;
}

absl::StatusOr<Entry> VariableStore::Read(const Key& key) const { return ReadAt(PathOf(key)); }

absl::Status VariableStore::Write(const Key& key, const Entry& entry) const {
  nomad_api::Call call = CallFor("PUT", "/v1/var/" + PathOf(key));
  call.query["cas"] = absl::StrCat(entry.version);
  call.body = http::Dump(
      {{"Items", {{"format", absl::StrCat(kFormat)}, {"kind", key.kind}, {"entry", entry.text}}}});
  return session_.Send(call).status();
}

absl::Status VariableStore::Remove(const Key& key, const Entry& entry) const {
  nomad_api::Call call = CallFor("DELETE", "/v1/var/" + PathOf(key));
  call.query["cas"] = absl::StrCat(entry.version);
  return session_.Send(call).status();
}

}  // namespace shim::mover
