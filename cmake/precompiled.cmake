# Reading the libraries' headers takes longer than compiling most files, so they are read once.

# shim_headers(NAME HEADER...): a set of precompiled headers, for shim_precompile.
function(shim_headers name)
  file(CONFIGURE OUTPUT headers_${name}.cc CONTENT "")
  add_library(headers_${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/headers_${name}.cc)
  set_target_properties(headers_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(headers_${name} PRIVATE shim_options)
  list(TRANSFORM ARGN REPLACE ".+" "<\\0>")
  target_precompile_headers(headers_${name} PRIVATE ${ARGN})
endfunction()

# shim_precompile(NAME TARGET...)
function(shim_precompile name)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM headers_${name})
  endforeach()
endfunction()

set(common algorithm array coroutine deque filesystem functional list map memory mutex optional set
  string thread unordered_map variant vector absl/status/statusor.h absl/strings/ascii.h
  absl/strings/match.h absl/strings/str_cat.h absl/strings/str_format.h absl/strings/str_join.h
  absl/strings/str_replace.h absl/strings/str_split.h absl/time/clock.h)
set(json ${common} nlohmann/json.hpp)
set(messages ${json} google/protobuf/generated_message_reflection.h google/protobuf/map_entry.h
  google/protobuf/map_field_inl.h google/protobuf/timestamp.pb.h google/protobuf/wrappers.pb.h
  google/protobuf/descriptor.pb.h)
shim_headers(common ${common})
shim_headers(json ${json})
shim_headers(messages ${messages})
shim_headers(tests ${messages} gmock/gmock.h)
shim_test_code(headers_tests)
# GoogleTest sets this for its users, and a precompiled header serves only those with the same macros.
target_compile_definitions(headers_tests PRIVATE GTEST_HAS_PTHREAD=1)
