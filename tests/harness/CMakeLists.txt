# What the integration tests and the benchmark need to run the real binary.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(harness STATIC ${sources})
target_include_directories(harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(harness PRIVATE SHIM_BINARY="$<TARGET_FILE:csi-shim>")
target_link_libraries(harness PUBLIC shim_csi shim_sqlite shim_process shim_trace GTest::gmock)
shim_precompile(messages harness)
