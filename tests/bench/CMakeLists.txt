# Not a test, and not built with them: see docs/performance.md.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(bench EXCLUDE_FROM_ALL ${sources})
target_link_libraries(bench PRIVATE harness)
add_dependencies(bench csi-shim)
