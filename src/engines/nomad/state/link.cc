#include "engines/nomad/state/link.h"

#include "lib/base/text.h"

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
      return {"watch Nomad", "no volume is detached or released", "observe"};
    case Need::kLeases:
      return {"take leases", "calls are ordered on this controller only", "observe"};
    case Need::kRecords:
      return {"keep its records of attachments", "a purged node may keep a volume", "observe"};
    case Need::kMounts:
      return {"tell the controllers what this node has mounted",
              "no volume for one writer is mounted here", "observe"};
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
      "see that this node reaches Nomad's servers, and that they have a leader; all resumes once "
      "the API answers"};
  notice.problem = need == Need::kWatching || need == Need::kMounts;
  if (absl::IsPermissionDenied(trouble)) {
    notice.remedy = std::string("give the task an identity or a token that has the rights of ") +
                    wording.policy + ".policy.hcl, and its certificates if Nomad asks for them";
  } else if (absl::IsFailedPrecondition(trouble)) {
    notice.remedy = "give the task a valid NOMAD_ADDR, or an identity block";
  } else if (absl::IsUnimplemented(trouble)) {
    notice.remedy = "run the same version of csi-shim for all of this plugin's controllers";
  }
  return notice;
}

core::Notice NoApi() {
  return {kApiTopic,
          "the task has neither NOMAD_ADDR nor a token, so the shim only orders calls: it releases "
          "nothing, and a node that is cut off can become a second writer",
          "give the task an identity block, and its job the rights of observe.policy.hcl"};
}

}  // namespace

Link::Link(const core::Services& core, Api& nomad, Deployment where)
    : executor(core.executor),
      policy(core.policy),
      ledger(core.ledger),
      operations(core.operations),
      tracer(core.tracer),
      api(nomad),
      deployment(std::move(where)) {
  if (!api.IsSetUp()) tracer.Write({.event = "notice", .reason = NoApi().text, .cause = kApiTopic});
}

void Link::Report(Need need, const absl::Status& status) {
  const absl::Status before = Trouble(need);
  const absl::Status now = absl::IsAborted(status) ? absl::OkStatus() : status;
  troubles_[need] = now;
  if (now.code() == before.code() || !api.IsSetUp()) return;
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
  if (!api.IsSetUp()) return {NoApi()};
  std::vector<core::Notice> notices;
  for (const auto& [need, trouble] : troubles_) {
    if (!trouble.ok()) notices.push_back(NoticeOf(need, trouble));
  }
  return notices;
}

}  // namespace shim::nomad
