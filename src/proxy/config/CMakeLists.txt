shim_part(config shim_core shim_http shim_os)

# The files in plugin-config/ are built into the binary.
file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugin-config/*.toml
  ${PROJECT_SOURCE_DIR}/plugin-config/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(entries "")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"built_in(${text})built_in\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in.inc CONTENT "@entries@" @ONLY)
target_include_directories(shim_config PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# With NDEBUG, toml++ turns its assertions into assumptions, and bad input into undefined behaviour.
set_source_files_properties(document.cc PROPERTIES COMPILE_OPTIONS -UNDEBUG SKIP_PRECOMPILE_HEADERS ON)
