#pragma once

#include <functional>
#include <list>

#include "harness/process.h"
#include "lib/os/file.h"
#include "lib/rpc/client.h"

// What the rows of the benchmark share.
namespace shim::bench {

// A volume's life, in order.
enum Step { kCreate, kAttach, kStage, kPublish, kUnpublish, kUnstage, kDetach, kDelete, kSteps };
std::string NameOf(Step step);

// One call, which must succeed.
void Call(const rpc::Client& client, rpc::Request request);

// A folder on the disk under test, with an idle plugin in it.
class Rig {
 public:
  explicit Rig(const std::string& parent);

  std::string Path(const std::string& name) const { return folder_ / name; }
  const std::string& plugin() const { return plugin_; }
  harness::Words PluginCommand() const;
  // For a shim with the socket Path(name + ".sock") and the state folder Path(name).
  harness::Words ShimCommand(const std::string& name) const;

  // Returns once `socket` answers. The process ends with the rig.
  harness::Process& Start(const harness::Words& command, const std::string& socket);
  harness::Process& StartShim(const std::string& name, const harness::Words& flags = {});

  // With IDs and paths as long as Swarm's.
  rpc::Request Request(Step step, int volume, const std::string& node = "node") const;

 private:
  os::TemporaryFolder folder_;
  const std::string plugin_ = Path("plugin.sock");
  std::list<harness::Process> processes_;
};

class Samples {
 public:
  void Time(const std::function<void()>& work);
  double Micros(double percentile = 50) const;

 private:
  std::vector<double> micros_;
};

// Runs `work` for 0 to `count` - 1 on that many threads.
void InParallel(int threads, int count, const std::function<void(int)>& work);

double ResidentMegabytes(pid_t pid);
void PrintRow(const std::string& work, const std::string& measured, const std::string& target,
              bool met);

}  // namespace shim::bench
