#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "bench/rows.h"
#include "support/fake_swarm.h"

namespace shim::bench {
namespace {

using Figures = std::vector<double>;

std::string Listed(const Figures& figures, int decimals) {
  return absl::StrJoin(figures, ", ", [decimals](std::string* out, double figure) {
    absl::StrAppendFormat(out, "%.*f", decimals, figure);
  });
}

// Takes the volumes from `first` on through the steps before `end`, on 32 nodes.
void Advance(const Rig& rig, const rpc::Client& shim, int first, int count, Step end) {
  InParallel(32, count, [&](int i) {
    for (int step = 0; step < end; ++step) {
      Call(shim, rig.Request(static_cast<Step>(step), first + i, absl::StrCat("node", i % 32)));
    }
  });
}

double MegabytesOf(const std::string& folder, const std::string& prefix) {
  double bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::error_code gone;  // Rotated away.
    const uintmax_t size = file.file_size(gone);
    if (!gone && file.path().filename().string().starts_with(prefix)) {
      bytes += static_cast<double>(size);
    }
  }
  return bytes / 1e6;
}

// From the start of the process to the answer of a changing call, which needs the ledger read.
double SecondsToReady(Rig& rig, const std::string& name) {
  Samples ready;
  for (int i = 0; i < 5; ++i) {
    harness::Process* shim = nullptr;
    ready.Time([&] {
      shim = &rig.StartShim(name);
      Call(rpc::Client(rig.Path(name + ".sock")), rig.Request(kAttach, 0, "node0"));
    });
    shim->Stop(SIGKILL);
  }
  return ready.Micros() / 1e6;
}

absl::Duration ProcessorTime(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  clock_getcpuclockid(pid, &clock);
  clock_gettime(clock, &used);
  return absl::DurationFromTimespec(used);
}

}  // namespace

void Memory(Rig& rig) {
  using harness::operator+;  // NOLINT(misc-unused-using-decls)
  const std::string socket = rig.Path("shim.sock");
  const harness::Process& supervisor =
      rig.Start(rig.ShimCommand("shim") + harness::Words{"--engine", "swarm", "--"} +
                    rig.PluginCommand() + harness::Words{socket},
                socket);
  Advance(rig, rpc::Client(socket), 0, 1000, kUnpublish);
  const double own = ResidentMegabytes(supervisor.pid());
  const double proxy = ResidentMegabytes(supervisor.Children().back());
  PrintRow(
      "memory with 1,000 published volumes",
      absl::StrFormat("%.1f MB resident: supervisor %.1f, proxy %.1f", own + proxy, own, proxy),
      "at most 20 MB", own + proxy <= 20);
}

void Scale(Rig& rig) {
  constexpr std::array kVolumes = {1'000, 10'000, 100'000};
  std::vector<rpc::Client> clients;
  std::vector<harness::Process*> shims;
  Figures memory;
  for (const int count : kVolumes) {
    shims.push_back(&rig.StartShim(absl::StrCat(count)));
    clients.emplace_back(rig.Path(absl::StrCat(count, ".sock")));
    Advance(rig, clients.back(), 0, count, kStage);
    memory.push_back(ResidentMegabytes(shims.back()->pid()));
  }

  std::array<Samples, kVolumes.size()> times;
  for (int round = 0; round < 50; ++round) {
    for (size_t size = 0; size < kVolumes.size(); ++size) {
      for (int i = 0; i < 10 * kSteps; ++i) {
        const int volume = 1'000'000 + round * 10 + i / kSteps;
        const rpc::Request request = rig.Request(static_cast<Step>(i % kSteps), volume);
        times[size].Time([&] { Call(clients[size], request); });
      }
    }
  }
  Figures call;
  Figures ready;
  for (size_t size = 0; size < kVolumes.size(); ++size) {
    call.push_back(times[size].Micros());
    shims[size]->Stop(SIGKILL);
    ready.push_back(SecondsToReady(rig, absl::StrCat(kVolumes[size])));
  }

  const std::string work = "1,000, 10,000 and 100,000 attached volumes: ";
  const auto [least, most] = std::minmax_element(call.begin(), call.end());
  PrintRow(work + "a changing call", Listed(call, 0) + " µs", "flat within 20%",
           *most <= 1.2 * *least);
  PrintRow(work + "memory", Listed(memory, 1) + " MB", "no worse than linear",
           memory[1] <= 10 * memory[0] && memory[2] <= 10 * memory[1]);
  PrintRow(work + "ready after a kill", Listed(ready, 2) + " s", "0.3 s at 10,000",
           ready[1] <= 0.3);
}

void Million(Rig& rig) {
  constexpr int kVolumesInAQuarter = 250'000 / kSteps;
  const pid_t pid = rig.StartShim("shim").pid();
  const rpc::Client shim(rig.Path("shim.sock"));
  std::array<Figures, 4> all;
  auto& [memory, descriptors, ledger, trace] = all;
  for (int quarter = 0; quarter < 4; ++quarter) {
    Advance(rig, shim, quarter * kVolumesInAQuarter, kVolumesInAQuarter, kSteps);
    memory.push_back(ResidentMegabytes(pid));
    descriptors.push_back(static_cast<double>(os::List(absl::StrCat("/proc/", pid, "/fd")).size()));
    ledger.push_back(MegabytesOf(rig.Path("shim"), "ledger"));
    trace.push_back(MegabytesOf(rig.Path("shim"), "trace"));
  }
  // The ledger's log and the trace's newest file fill and empty, so those two have a ceiling.
  const auto most = [](const Figures& of) { return *std::max_element(of.begin(), of.end()); };
  const bool level = memory[3] <= 1.1 * memory[1] && descriptors[3] <= descriptors[1] &&
                     most(ledger) <= 6 && most(trace) <= 4 * 8 * 1.048576;
  PrintRow(
      "a million calls on 125,000 short-lived volumes, after each quarter",
      absl::StrFormat("memory %s MB; descriptors %s; ledger %s MB; trace %s MB", Listed(memory, 1),
                      Listed(descriptors, 0), Listed(ledger, 1), Listed(trace, 0)),
      "all level off", level);
}

void Idle(Rig& rig) {
  constexpr absl::Duration kWatched = absl::Seconds(20);
  const auto replies = test::SwarmReplies(1000, 100);
  const test::FakeHttpServer docker(
      [&](const test::HttpCall& call) { return test::ServeSwarm(replies, call); },
      rig.Path("docker.sock"));
  harness::Process& shim = rig.StartShim(
      "shim", {"--engine", "swarm", "--driver", "disk", "--docker-host", docker.url()});
  absl::SleepFor(absl::Seconds(5));
  const absl::Duration before = ProcessorTime(shim.pid());
  const size_t calls_before = docker.calls().size();
  absl::SleepFor(kWatched);
  const double percent = 100 * absl::FDivDuration(ProcessorTime(shim.pid()) - before, kWatched);
  const size_t calls = docker.calls().size() - calls_before;
  PrintRow("watching a quiet swarm of 1,000 volumes on 100 nodes",
           absl::StrFormat("%.2f%% of a core, %.1f MB resident, %d API calls in 20 s", percent,
                           ResidentMegabytes(shim.pid()), calls),
           "under 1%", calls > 0 && percent < 1);
  shim.Stop(SIGTERM);
}

}  // namespace shim::bench
