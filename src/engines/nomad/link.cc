#include "engines/nomad/link.h"

#include "base/text.h"

namespace shim::nomad {
namespace {

constexpr char kApiTopic[] = "engine-api";

struct Wording {
  const char* ability;
  const char* loss;
  const char* policy;
};

Wording WordingOf(Need need) {
  switch (need) {
    case Need::kWatching:
      return {"watch Nomad", "no claim or attachment is released", "observe"};
    case Need::kLeases:
      return {"take leases", "calls are ordered on this controller only", "observe"};
    case Need::kNotes:
      return {"keep its notes of attachments", "a purged node may keep a volume", "observe"};
    case Need::kMounts:
      return {"tell the controllers what this node has mounted",
              "a forced drain or a failed unmount can detach a volume that is still mounted",
              "observe"};
    case Need::kWaits:
      return {"list the allocations that wait", "none is reported", "observe"};
    case Need::kRepairs:
      return {"register volumes", "claims that Nomad forgets are left as they are", "repair"};
    default:
      return {"evaluate jobs", "a blocked job may need `nomad job eval`", "repair"};
  }
}

core::Notice NoticeOf(Need need, const absl::Status& trouble) {
  const Wording wording = WordingOf(need);
  core::Notice notice = {
      kApiTopic,
      std::string("the shim cannot ") + wording.ability + ", so " + wording.loss + ": " +
          base::Why(trouble),
      "give the task NOMAD_ADDR or an identity block; all resumes once the API answers"};
  if (absl::IsPermissionDenied(trouble)) {
    notice.remedy = std::string("give the task an identity or a token that has the rights of ") +
                    wording.policy + ".policy.hcl, and its certificates if Nomad asks for them";
  } else if (absl::IsUnimplemented(trouble)) {
    notice.remedy = "run the same version of csi-shim for all of this plugin's controllers";
  }
  return notice;
}

}  // namespace

void Link::Report(Need need, const absl::Status& status) {
  const absl::Status before = Trouble(need);
  const absl::Status now = absl::IsAborted(status) ? absl::OkStatus() : status;
  troubles_[need] = now;
  if (now.code() == before.code()) return;
  tracer.Write({.event = "notice",
                .reason = now.ok()
                              ? std::string("the shim can ") + WordingOf(need).ability + " again"
                              : NoticeOf(need, now).text,
                .cause = kApiTopic});
}

absl::Status Link::Trouble(Need need) const {
  const auto known = troubles_.find(need);
  return known == troubles_.end() ? absl::OkStatus() : known->second;
}

std::vector<core::Notice> Link::Notices() const {
  std::vector<core::Notice> notices;
  for (const auto& [need, trouble] : troubles_) {
    if (!trouble.ok()) notices.push_back(NoticeOf(need, trouble));
  }
  return notices;
}

}  // namespace shim::nomad
