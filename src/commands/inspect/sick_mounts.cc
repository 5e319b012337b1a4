#include "commands/inspect/sick_mounts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "commands/inspect/inventory.h"
#include "commands/inspect/status.h"

namespace shim::inspect {
namespace {

std::string Sentence(const api::Volume& volume, const api::SickMount& sick) {
  const std::string users = absl::StrJoin(sick.users(), ", ");
  return absl::StrCat("the volume ", NameOf(volume), " is sick on ", sick.node(),
                      users.empty() ? "" : ", where it is used by ", users, ": ", sick.text());
}

}  // namespace

void PrintSickMounts(const Terminal& terminal, const std::vector<const api::Volume*>& volumes) {
  bool first = true;
  for (const api::Volume* volume : volumes) {
    for (const api::SickMount& sick : volume->sick_mounts()) {
      if (std::exchange(first, false)) {
        terminal.Line();
        terminal.Line({{"Sick mounts", Tone::kBad}});
      }
      PrintNotice(terminal, admin::NoticeOf(sick.cause(), Sentence(*volume, sick), sick.remedy()));
    }
  }
}

void ExamineSickMounts(const api::Report& report, api::Findings& findings) {
  for (const api::Volume& volume : report.volumes()) {
    for (const api::SickMount& sick : volume.sick_mounts())
      Add(findings, admin::Level::kProblem, "sick-mount", Sentence(volume, sick), sick.remedy());
  }
}

}  // namespace shim::inspect
