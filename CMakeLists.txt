cmake_minimum_required(VERSION 3.25)
if(NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
endif()
project(csi-shim VERSION 0.1.0 LANGUAGES CXX)

# Where co_await stands in a conditional expression, GCC 12 destroys an object that does not exist.
# That crashed the proxy. tests/unit/async checks the compiler for it.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "csi-shim needs Clang 19 or later, because GCC miscompiles its "
    "coroutines. Remove ${CMAKE_BINARY_DIR}, and run packaging/dev build.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(SHIM_WERROR "Treat warnings as errors" OFF)
option(SHIM_TESTS "Build the tests" ON)
set(SHIM_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=; the binary is then not static")

include(cmake/libraries.cmake)
include(cmake/parts.cmake)
include(cmake/precompiled.cmake)

add_subdirectory(proto)
shim_add_folders(src)
add_subdirectory(shim)
include(cmake/layers.cmake)
shim_precompile(common shim_async shim_base shim_config shim_core shim_loop shim_metrics shim_nomad
  shim_os shim_process shim_rpc shim_sqlite shim_swarm shim_tar)
shim_precompile(json shim_docker shim_http shim_nomad_api shim_swarm_api shim_tasks shim_trace)
shim_precompile(messages csi-shim shim_admin shim_inspect shim_csi shim_demo shim_sample shim_serve
  shim_copy shim_disks shim_mover shim_reach shim_rollout shim_verify shim_wrap)
include(packaging/install.cmake OPTIONAL)

if(SHIM_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  shim_add_folders(tests)
endif()
