#pragma once

namespace shim::process {

// Gives back what only the start needed: free heap, and the pages of the program's file that are
// mapped so far. Those that are needed again come back from the page cache.
void ShedStartupMemory();

}  // namespace shim::process
