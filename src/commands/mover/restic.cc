#include "commands/mover/restic.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "commands/copy/protocol.h"
#include "commands/mover/run_tasks.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"

namespace shim::mover::restic {
namespace {

using http::Json;

constexpr int kDefaultMemoryMib = 512;
constexpr size_t kErrorLines = 3;
constexpr size_t kLongestError = 1000;

// No script has "${" or "%{", which Nomad would expand.
constexpr char kStart[] = R"sh([ -z "$<output>" ] || exec >>"$<output>" 2>&1
export RESTIC_REPOSITORY="$1" RESTIC_CACHE_DIR=/tmp/cache RESTIC_PROGRESS_FPS=0.5 TERM=dumb
mkdir -p /tmp/cache
for file in "$<secrets>"*; do
  key=$(basename "$file")
  case $key in
    RESTIC_PASSWORD) export RESTIC_PASSWORD_FILE="$file" ;;
    *_FILE | RESTIC_CACERT | RESTIC_TLS_CLIENT_CERT | GOOGLE_APPLICATION_CREDENTIALS) export "$key=$file" ;;
    *) export "$key=$(tr -d '\r' <"$file" | sed "1s/^$(printf '\357\273\277')//")" ;;
  esac
done
)sh";

// Restic takes a lock for stale if it has this host's name, and no process has its ID. So the run's
// tasks share a name, and one that takes a lock first uses up the IDs that Unlock's task will have.
//
// Restic ends with 11 if another has the lock. Its own waiting is silent, and lasts even after that
// lock has become stale.
constexpr char kBeforeLocks[] = R"sh(n=0
while [ $((n += 1)) -lt 300 ]; do (:); done
locking() {
  n=0
  until restic --retry-lock 10s "$@"; do
    status=$?
    [ $status = 11 ] && [ $((n += 1)) -lt 360 ] || return $status
    echo "waiting for another's lock on the repository"
    restic unlock --quiet || return
  done
}
)sh";

// Any other command would try a bucket that is missing, or a wrong address, for a quarter of an
// hour.
constexpr char kBackup[] = R"sh(said=$(restic init 2>&1) || case $said in
  *already*) restic unlock --quiet || exit ;;
  *) echo "$said"; exit 1 ;;
esac
made=$(restic snapshots --json --no-lock --tag "$2") || exit
[ "$made" = '[]' ] || { echo "$made"; exit; }
locking backup --json --tag "csi-shim,$2,$3" --host "$4" <excludes> <volume>
)sh";

// The same steps as those of a copy, in stream.cc.
constexpr char kRestore[] = R"sh(cd <volume> || exit
each() { for name in * .[!.]* ..?*; do [ ! -e "$name" ] && [ ! -L "$name" ] || "$1" || exit; done; }
is_data() { case $name in <not-data>) false ;; esac; }
check() {
  ! is_data || [ -e "<partial>/<moved>/$name" ] && return
  echo "the target has data, such as $name"
  [ -e <partial> ] || exit <has-data>
  exit 1
}
remove() { ! is_data || rm -rf "./$name"; }
note() { mkdir -p "../<moved>/$name"; }
move() { mv "./$name" ../..; }
each check; each remove
rm -rf <partial> && mkdir <partial> || exit
locking restore --json --sparse --verify --target <partial> "$2" || exit
each check
cd <partial>/<files> || exit
owner=$(stat -c %u:%g .) mode=$(stat -c %a .) time=$(stat -c %Y .)
each note && sync -f . && each move || exit
cd <volume> && rm -rf <partial> && chown "$owner" . && chmod "$mode" . && touch -d "@$time" . && sync -f .
)sh";

constexpr char kList[] = R"sh(timeout -s KILL 20 restic cat config --no-lock >/dev/null || exit 1
restic snapshots --json --no-lock --tag csi-shim
)sh";

constexpr char kForget[] = R"sh(restic unlock --quiet || exit
locking forget --quiet --prune "$2"
)sh";

constexpr char kPrune[] =
    R"sh(locking forget --json --prune --tag "csi-shim,$2" --group-by '' --keep-last "$3"
)sh";

constexpr char kUnlock[] = R"sh(restic unlock --quiet || exit
[ -z "$2" ] || [ "$(restic snapshots --json --no-lock --tag "$2")" = '[]' ] ||
  restic forget --quiet --retry-lock 30s --tag "$2" --unsafe-allow-remove-all
)sh";

std::string Filled(const std::string& script) {
  std::vector<std::string> names;
  std::vector<std::string> excludes;
  for (const std::string_view name : copy::kNotData) {
    names.push_back(base::Quoted(std::string(name)));
    // Restic expands variables only in a file of patterns.
    excludes.push_back("--exclude " +
                       base::Quoted(absl::StrCat(tasks::kMountPoint, "/", std::string(name))));
  }
  return absl::StrReplaceAll(script, {{"<output>", tasks::kOutputVariable},
                                      {"<secrets>", tasks::kSecretsVariable},
                                      {"<volume>", tasks::kMountPoint},
                                      {"<partial>", copy::kPartial},
                                      {"<files>", copy::kFiles},
                                      {"<moved>", copy::kMoved},
                                      {"<has-data>", absl::StrCat(copy::kHasData)},
                                      {"<not-data>", absl::StrJoin(names, " | ")},
                                      {"<excludes>", absl::StrJoin(excludes, " ")}});
}

tasks::Spec SpecOf(const pb::Order& order, const std::string& role, const std::string& script,
                   const std::vector<std::string>& words) {
  const pb::Request& request = order.request();
  const bool locks = role != "unlock" && role != "list";
  tasks::Spec spec = {
      .role = role,
      .image = request.image().empty() ? kDefaultImage : request.image(),
      .entrypoint = {"/bin/sh"},
      .arguments = {"-c", Filled(absl::StrCat(kStart, locks ? kBeforeLocks : "", script)), "sh",
                    request.repository()},
      .network = true,
      .hostname = kOwnPrefix + order.run().id(),
      .secrets = {request.secrets().begin(), request.secrets().end()},
      .memory_mib = request.memory_mib() > 0 ? request.memory_mib() : kDefaultMemoryMib};
  spec.arguments.insert(spec.arguments.end(), words.begin(), words.end());
  return spec;
}

std::string RunTag(const pb::Order& order) { return "run=" + order.run().id(); }
std::string DiskTag(const Volume& volume) { return "disk=" + swarm_api::Mark(volume.identity); }

// Nomad's IDs may have anything in them.
std::string HostFor(std::string volume) {
  if (volume.ends_with("@default")) volume.resize(volume.rfind('@'));
  return absl::StrReplaceAll(volume, {{"{", "("}, {"}", ")"}});
}

Json JsonOf(const std::string& line) { return http::ParseJson(line).value_or(Json()); }

pb::Backup BackupOf(const Json& snapshot) {
  pb::Backup backup;
  backup.set_id(http::Text(snapshot, {"short_id"}));
  backup.set_volume(http::Text(snapshot, {"hostname"}));
  *backup.mutable_time() =
      admin::StampOf(swarm_api::TimeOf(http::At(snapshot, {"time"})).value_or(absl::UnixEpoch()));
  backup.set_size_bytes(
      static_cast<double>(http::Number(snapshot, {"summary", "total_bytes_processed"})));
  return backup;
}

}  // namespace

absl::Status CheckRepository(const std::string& repository) {
  constexpr std::array kKinds = {
      "s3:", "b2:", "azure:", "gs:", "swift:", "rest:", "sftp:", "rclone:"};
  if (std::ranges::none_of(kKinds,
                           [&](const char* kind) { return repository.starts_with(kind); })) {
    return absl::InvalidArgumentError(
        "the repository must be one of restic's on the network, such as s3:HOST/BUCKET");
  }
  const std::string rest = repository.substr(repository.find(':') + 1);
  const size_t user = absl::StrContains(rest, "://") ? rest.find("://") + 3 : 0;
  const size_t at = rest.rfind('@');
  if ((at != std::string::npos && rest.find(':', user) < at) ||
      repository.starts_with("rclone::")) {
    return absl::InvalidArgumentError(
        "the repository's address may hold no password: give that with --secret, as "
        "RESTIC_REST_PASSWORD for example");
  }
  if (!base::IsUtf8(repository) || absl::StrContains(repository, '{'))
    return absl::InvalidArgumentError("the repository's address must be text without a {");
  return absl::OkStatus();
}

tasks::Spec Backup(const pb::Order& order, const Volume& volume, const tasks::Mount& mount) {
  tasks::Spec spec =
      SpecOf(order, "backup", kBackup, {RunTag(order), DiskTag(volume), HostFor(volume.name)});
  spec.mount = mount;
  return spec;
}

tasks::Spec Restore(const pb::Order& order, const std::string& id, const tasks::Mount& mount) {
  tasks::Spec spec = SpecOf(order, core::kFillRole, kRestore, {id});
  spec.mount = mount;
  return spec;
}

tasks::Spec List(const pb::Order& order) { return SpecOf(order, "list", kList, {}); }

tasks::Spec Forget(const pb::Order& order, const std::string& id) {
  return SpecOf(order, "forget", kForget, {id});
}

tasks::Spec Prune(const pb::Order& order, const Volume& volume) {
  return SpecOf(order, "prune", kPrune, {DiskTag(volume), absl::StrCat(order.request().keep())});
}

tasks::Spec Unlock(const pb::Order& order, bool undo) {
  return SpecOf(order, "unlock", kUnlock, {undo ? RunTag(order) : ""});
}

std::vector<pb::Backup> BackupsIn(const std::string& output) {
  std::vector<pb::Backup> backups;
  for (const std::string& line : LinesOf(output)) {
    const Json json = JsonOf(line);
    for (const Json& snapshot : http::Items(json)) backups.push_back(BackupOf(snapshot));
    if (const std::string id = http::Text(json, {"snapshot_id"}); !id.empty()) {
      backups.push_back(BackupOf({{"short_id", id.substr(0, 8)}, {"summary", json}}));
    }
  }
  std::ranges::stable_sort(backups, {},
                           [](const pb::Backup& one) { return admin::TimeOf(one.time()); });
  return backups;
}

std::vector<std::string> RemovedIn(const std::string& output) {
  std::vector<std::string> ids;
  for (const std::string& line : LinesOf(output)) {
    const Json groups = JsonOf(line);
    for (const Json& group : http::Items(groups)) {
      for (const Json& one : http::Items(group, {"remove"})) ids.push_back(BackupOf(one).id());
    }
  }
  return ids;
}

std::string ProgressIn(const std::string& output, const std::string& verb) {
  const std::vector<std::string> lines = LinesOf(output);
  if (lines.empty()) return verb;
  // Such as its notice that it tries again.
  if (!lines.back().starts_with('{') && !lines.back().starts_with('['))
    return absl::StrCat(verb, ": ", lines.back().substr(0, kLongestError));
  const Json last = JsonOf(lines.back());
  const int64_t total = http::Number(last, {"total_bytes"});
  const int64_t done = http::Number(last, {"bytes_done"}) + http::Number(last, {"bytes_restored"});
  if (total == 0) return verb;
  return absl::StrCat(verb, ": ", base::SizeText(done), " of ", base::SizeText(total));
}

std::string ErrorIn(const std::string& output) {
  std::vector<std::string> said;
  for (const std::string& line : LinesOf(output)) {
    const Json json = JsonOf(line);
    const std::string text =
        json.is_null() ? line
                       : http::Text(json, {"message"}) + http::Text(json, {"error", "message"});
    if (!text.empty()) said.push_back(absl::StrReplaceAll(text, {{"\n", " "}}));
  }
  if (said.size() > kErrorLines) said.erase(said.begin(), said.end() - kErrorLines);
  return absl::StrJoin(said, " ").substr(0, kLongestError);
}

}  // namespace shim::mover::restic
