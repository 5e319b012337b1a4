# Run at every build, with SOURCE, VERSION and OUTPUT set. OUTPUT changes only when the commit does.
execute_process(COMMAND git --git-dir=.git describe --always --dirty --abbrev=12 --exclude=*
  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "@SOURCE@/shim/version.h"

std::string shim::Version() { return "@VERSION@ (commit @commit@)"; }
]])
