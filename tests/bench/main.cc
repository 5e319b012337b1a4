#include <iostream>
#include <map>

#include "bench/plugin.h"
#include "bench/rows.h"

int main(int argc, char** argv) {
  namespace bench = shim::bench;
  const std::map<std::string, void (*)(bench::Rig&)> rows = {
      {"probe", bench::Probe},       {"change", bench::Change}, {"fsyncs", bench::Fsyncs},
      {"attaches", bench::Attaches}, {"memory", bench::Memory}, {"scale", bench::Scale},
      {"million", bench::Million},   {"idle", bench::Idle}};
  const std::string name = argc == 3 ? argv[1] : "";
  if (name == "plugin") bench::ServeIdlePlugin(argv[2]);
  if (!rows.contains(name)) {
    std::cerr << "usage: bench ROW FOLDER, as tests/bench/run calls it\n";
    return 2;
  }
  bench::Rig rig(argv[2]);
  rows.at(name)(rig);
  return 0;
}
