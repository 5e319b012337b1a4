#pragma once

#include "bench/rig.h"

// Each measures one line of the table, and prints it.
namespace shim::bench {

void Probe(Rig& rig);
void Change(Rig& rig);
void Fsyncs(Rig& rig);
void Attaches(Rig& rig);

void Memory(Rig& rig);
void Scale(Rig& rig);
void Million(Rig& rig);
void Idle(Rig& rig);

}  // namespace shim::bench
