#include "lib/process/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

namespace shim::process {

void ShedStartupMemory() {
  malloc_trim(0);
  const auto shed = [](dl_phdr_info* file, size_t, void*) {
    const auto page = static_cast<uintptr_t>(getpagesize());
    for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      // Whole pages only, since a neighbour may have been written to.
      const uintptr_t start = (file->dlpi_addr + segment.p_vaddr + page - 1) / page * page;
      const uintptr_t end = (file->dlpi_addr + segment.p_vaddr + segment.p_filesz) / page * page;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
    }
    return 1;  // The program comes first, and its libraries are left alone.
  };
  dl_iterate_phdr(shed, nullptr);
}

}  // namespace shim::process
