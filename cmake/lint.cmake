# For clang-tidy, which spends most of its time on the libraries' headers: all the code in a few
# large units. Nothing builds these targets; they are there for compile_commands.json.

# shim_lint_unit(NAME PATTERN...)
function(shim_lint_unit name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(lint_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(lint_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(lint_${name} PRIVATE harness shim_serve)
  target_include_directories(lint_${name} PRIVATE $<TARGET_PROPERTY:shim_config,INCLUDE_DIRECTORIES>)
  target_compile_definitions(lint_${name} PRIVATE SOURCE_DIR="" SHIM_BINARY="")
endfunction()

shim_lint_unit(product src/*/*.cc src/*/*/*.cc src/*/*/*/*.cc shim/*.cc)
shim_lint_unit(other_tests tests/*/*.cc)
shim_lint_unit(unit_tests tests/unit/*/*.cc)
