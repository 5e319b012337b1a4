# The targets are compiled in every build, and become a program where libFuzzer is asked for.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(SHIM_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz ${sources})
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz OBJECT ${sources})
  shim_precompile(messages fuzz)
endif()
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz PRIVATE shim_csi shim_nomad_api shim_process shim_swarm_api shim_trace
  shim_wrap)
