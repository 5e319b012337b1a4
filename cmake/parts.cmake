# How the project's own targets are declared.

add_library(shim_options INTERFACE)
target_include_directories(shim_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(shim_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # GCC 12's own library calls a function that it has deprecated.
  -Wno-deprecated-declarations
  $<$<BOOL:${SHIM_WERROR}>:-Werror>)

if(SHIM_SANITIZE)
  add_compile_options(-fsanitize=${SHIM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHIM_SANITIZE})
else()
  add_compile_options(-ffunction-sections -fdata-sections)
endif()
# This also drops libarchive's other formats, whose libraries are not linked.
add_link_options(-fuse-ld=lld -Wl,--gc-sections)

# Adds every folder below `parent` that has a CMakeLists.txt.
function(shim_add_folders parent)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# shim_part(NAME LIBRARY...): the library shim_NAME, from the sources in the current folder and in
# those below it that have no CMakeLists.txt of their own.
function(shim_part name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc */*.cc)
  file(GLOB nested */CMakeLists.txt)
  foreach(list IN LISTS nested)
    cmake_path(GET list PARENT_PATH folder)
    file(GLOB theirs ${folder}/*.cc)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  add_library(shim_${name} STATIC ${sources})
  set_property(GLOBAL APPEND PROPERTY shim_parts shim_${name})
  target_link_libraries(shim_${name} PUBLIC shim_options ${ARGN})
endfunction()

# shim_test_code(TARGET): optimising a test takes longer than running it, and none is fuzzed.
function(shim_test_code target)
  target_compile_options(${target} PRIVATE -O0)
  if(SHIM_SANITIZE MATCHES "fuzzer")
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
endfunction()

# shim_test(NAME FOLDER LIBRARY...): the GoogleTest program NAME_test, from FOLDER's sources.
function(shim_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name}_test PRIVATE shim_options ${ARGN} GTest::gmock_main)
  shim_test_code(${name}_test)
  shim_precompile(tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()
