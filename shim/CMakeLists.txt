file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(csi-shim ${sources})
set_target_properties(csi-shim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB parts RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/*/CMakeLists.txt)
list(TRANSFORM parts REPLACE "(.*)/CMakeLists.txt" "shim_\\1")
target_link_libraries(csi-shim PRIVATE ${parts})
if(NOT SHIM_SANITIZE)
  target_link_options(csi-shim PRIVATE -static)
endif()
