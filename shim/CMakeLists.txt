file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(csi-shim ${sources})
set_target_properties(csi-shim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

get_property(parts GLOBAL PROPERTY shim_parts)
target_link_libraries(csi-shim PRIVATE ${parts})
if(NOT SHIM_SANITIZE)
  target_link_options(csi-shim PRIVATE -static)
endif()

# In a file of its own, so that a new commit costs one small compile and a link.
set(version_file ${CMAKE_CURRENT_BINARY_DIR}/version.cc)
add_custom_target(version BYPRODUCTS ${version_file} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
    -DOUTPUT=${version_file} -P ${PROJECT_SOURCE_DIR}/cmake/version.cmake)
target_sources(csi-shim PRIVATE ${version_file})

add_custom_command(TARGET csi-shim POST_BUILD
  COMMAND csi-shim man-page > csi-shim.1
  COMMAND csi-shim completion > csi-shim.bash)
