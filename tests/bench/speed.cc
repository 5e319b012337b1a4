// What is compared takes turns in short rounds, so that a change in the machine's pace hits all.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "bench/plugin.h"
#include "bench/rows.h"

namespace shim::bench {
namespace {

constexpr int kAtOnce = 64;

constexpr char kHaproxy[] = R"(
defaults
  mode http
  timeout connect 5s
  timeout client 1m
  timeout server 1m
listen csi
  bind unix@%s proto h2
  server plugin unix@%s proto h2
)";

int64_t LinesIn(const std::string& path) {
  const std::string text = harness::Contents(path);
  return std::count(text.begin(), text.end(), '\n');
}

}  // namespace

void Probe(Rig& rig) {
  const std::string haproxy = rig.Path("haproxy.sock");
  os::ReplaceFile(rig.Path("haproxy.cfg"), absl::StrFormat(kHaproxy, haproxy, rig.plugin()))
      .IgnoreError();
  rig.Start({"haproxy", "-db", "-f", rig.Path("haproxy.cfg")}, haproxy);
  rig.StartShim("shim");

  const std::array clients = {rpc::Client(rig.plugin()), rpc::Client(haproxy),
                              rpc::Client(rig.Path("shim.sock"))};
  std::array<Samples, 3> times;
  for (int round = 0; round < 100; ++round) {
    for (size_t way = 0; way < clients.size(); ++way) {
      for (int i = 0; i < 300; ++i) {
        times[way].Time([&] {
          Call(clients[way], {.method = "/csi.v1.Identity/Probe", .timeout = absl::Seconds(15)});
        });
      }
    }
  }
  const auto shown = [](const Samples& of) {
    return absl::StrFormat("%.0f (%.0f)", of.Micros(), of.Micros(99));
  };
  const auto& [direct, plain, shim] = times;
  PrintRow("a call that changes nothing, median (99th percentile)",
           absl::StrFormat("%s µs; direct %s, HAProxy %s: %.1f times direct, %.2f times HAProxy",
                           shown(shim), shown(direct), shown(plain),
                           shim.Micros() / direct.Micros(), shim.Micros() / plain.Micros()),
           "HAProxy's median", shim.Micros() <= plain.Micros());
}

void Change(Rig& rig) {
  rig.StartShim("shim");
  const rpc::Client plugin(rig.plugin());
  const rpc::Client shim(rig.Path("shim.sock"));
  const os::Descriptor file = os::Open(rig.Path("appended"), O_WRONLY | O_CREAT).value();
  const std::string page(4096, 'x');

  Samples direct;
  Samples sync;
  Samples all;
  std::array<Samples, kSteps> by_step;
  for (int first = 0; first < 1000; first += 20) {
    for (const rpc::Client* client : {&plugin, &shim}) {
      for (int i = 0; i < 20 * kSteps; ++i) {
        const auto step = static_cast<Step>(i % kSteps);
        const rpc::Request request = rig.Request(step, first + i / kSteps);
        const auto call = [&] { Call(*client, request); };
        client == &plugin ? direct.Time(call) : all.Time([&] { by_step[step].Time(call); });
      }
    }
    for (int i = 0; i < 40; ++i) {
      os::WriteAll(file.get(), page, "a page").IgnoreError();
      sync.Time([&] { fsync(file.get()); });
    }
  }
  const auto* slowest = std::max_element(by_step.begin(), by_step.end(),
                                         [](auto& a, auto& b) { return a.Micros() < b.Micros(); });
  const double limit = direct.Micros() + sync.Micros() + 400;
  PrintRow("a changing call, median",
           absl::StrFormat("%.0f µs, and %.0f for the slowest method (%s); direct %.0f, fsync %.0f",
                           all.Micros(), slowest->Micros(),
                           NameOf(static_cast<Step>(slowest - by_step.begin())), direct.Micros(),
                           sync.Micros()),
           absl::StrFormat("direct + fsync + 400 = %.0f µs", limit), all.Micros() <= limit);
}

void Fsyncs(Rig& rig) {
  using harness::operator+;  // NOLINT(misc-unused-using-decls)
  const std::string log = rig.Path("syncs");
  const harness::Words strace = {
      "strace", "-qqf", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-e", "signal=none",
      "-o",     log};
  harness::Process& traced =
      rig.Start(strace + rig.ShimCommand("shim") + harness::Words{"--upstream", rig.plugin()},
                rig.Path("shim.sock"));
  const rpc::Client shim(rig.Path("shim.sock"));
  constexpr int kVolumes = 3000;
  InParallel(kAtOnce, kVolumes, [&](int volume) {
    for (int step = 0; step < kSteps; ++step) {
      Call(shim, rig.Request(static_cast<Step>(step), volume, absl::StrCat(volume)));
    }
  });
  kill(traced.Children().front(), SIGTERM);
  traced.Wait();
  const double shared = double{kVolumes} * int{kSteps} / static_cast<double>(LinesIn(log));
  PrintRow("64 changing calls in flight", absl::StrFormat("%.1f calls for each fsync", shared),
           "at least 5", shared >= 5);
}

void Attaches(Rig& rig) {
  constexpr int kNodes = 8;
  rig.StartShim("shim");
  const rpc::Client shim(rig.Path("shim.sock"));
  Samples all;
  for (int round = 0; round < 5; ++round) {
    all.Time([&] {
      InParallel(kAtOnce, kAtOnce, [&](int i) {
        Call(shim, rig.Request(kAttach, round * kAtOnce + i, absl::StrCat(kSlowNode, i % kNodes)));
      });
    });
  }
  const double least = absl::ToDoubleSeconds(kSlowAttach * (kAtOnce / kNodes));
  const double took = all.Micros() / 1e6;
  PrintRow("64 attaches of 100 ms over 8 nodes",
           absl::StrFormat("%.3f s: %.2f times the %.1f s limit", took, took / least, least),
           "at most 1.1 times", took <= 1.1 * least);
}

}  // namespace shim::bench
