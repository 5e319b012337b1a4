#include "commands/mover/overview.h"
#include "order_options.h"
#include "state_options.h"

namespace shim {
namespace {

using mover::pb::Order;

inspect::Words StateOf(const Order& order) {
  if (order.has_run()) return order.run().progress().empty() ? "under way" : order.run().progress();
  if (!order.last().error().empty())
    return {"failed: " + order.last().error(), inspect::Tone::kBad};
  return order.has_last() ? inspect::Words("done", inspect::Tone::kGood) : inspect::Words("");
}

void PrintTable(const inspect::Terminal& terminal, const mover::pb::Orders& all) {
  std::vector<inspect::Row> rows = {{"NAME", "WHAT", "EVERY", "KEEP", "NEXT IN", "STATE"}};
  for (const Order& order : all.orders()) {
    const bool repeats = order.every_seconds() > 0;
    const absl::Duration next =
        std::max(admin::TimeOf(order.due()) - absl::Now(), absl::ZeroDuration());
    rows.push_back({order.name(), mover::WordsFor(order.request()),
                    repeats ? absl::FormatDuration(absl::Seconds(order.every_seconds())) : "",
                    order.request().keep() > 0 ? absl::StrCat(order.request().keep()) : "",
                    repeats ? inspect::Age(next) : "", StateOf(order)});
  }
  rows.size() == 1 ? terminal.Line({"No schedules."}) : terminal.Table(rows);
}

absl::Status RunSchedule(const Arguments& arguments) {
  const std::string action = arguments.Get("ACTION");
  const std::string name = arguments.Get("NAME");
  if (action != (name.empty() ? "list" : "rm"))
    return absl::InvalidArgumentError("expected: schedule list, or schedule rm NAME");
  ASSIGN_OR_RETURN(const std::vector<Engine> engines, EnginesFor(arguments));
  ASSIGN_OR_RETURN(const disks::Patience patience, OrderPatience(arguments));
  mover::pb::Orders all;
  for (const Engine& engine : engines) {
    ASSIGN_OR_RETURN(const std::vector<mover::Entry> entries, engine.platform->store().List(""));
    for (const Order& order : mover::AllOf<Order>(entries)) {
      if (!name.empty() && order.name() != name) continue;
      if (!name.empty()) RETURN_IF_ERROR(mover::EndOrder(*engine.platform, order, patience));
      *all.add_orders() = order;
    }
  }
  if (!name.empty() && all.orders().empty())
    return absl::NotFoundError("there is no schedule " + name + ": see csi-shim schedule list");
  std::ranges::sort(*all.mutable_orders(), {}, &Order::name);
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) {
    terminal.Json(all);
  } else {
    name.empty() ? PrintTable(terminal, all) : terminal.Line({name, " has ended."});
  }
  return absl::OkStatus();
}

const bool kScheduleRegistered = RegisterInspecting(
    {.name = "schedule",
     .summary = "List and end the schedules, and the copies and backups that are under way",
     .options = {{"ACTION", "", "list or rm", kRequired, "list|rm"}, {"NAME", "", "For rm"}},
     .examples = {"csi-shim schedule list", "csi-shim schedule rm snapshot-pgdata"}},
    RunSchedule);

}  // namespace
}  // namespace shim
