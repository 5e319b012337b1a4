# One library of messages for each file: shim_csi_proto, and so on. Calls go through gRPC's generic
# API, so no service code is generated.
find_program(PROTOC protoc REQUIRED)
file(GLOB protos CONFIGURE_DEPENDS *.proto)
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  add_custom_command(
    OUTPUT ${name}.pb.cc ${name}.pb.h
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out . ${proto}
    DEPENDS ${proto})
  add_library(shim_${name}_proto STATIC ${name}.pb.cc)
  set_target_properties(shim_${name}_proto PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(shim_${name}_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(shim_${name}_proto PUBLIC lib::protobuf)
endforeach()
