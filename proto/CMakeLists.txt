set(schemas memlog log_memory bfc_memory_map xplane hlo pprof)

list(TRANSFORM schemas APPEND .proto OUTPUT_VARIABLE files)
list(TRANSFORM schemas APPEND .pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM schemas APPEND .pb.h OUTPUT_VARIABLE headers)
# protoc before 3.15 takes `optional` fields only with the flag. Later ones ignore it.
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc --experimental_allow_proto3_optional
          --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${files}
  DEPENDS ${files})

add_library(memlog_proto STATIC ${sources})
# Generated files define the same static names, so they cannot be compiled as one. They can share their headers.
set_target_properties(memlog_proto PROPERTIES UNITY_BUILD OFF)
target_precompile_headers(memlog_proto PRIVATE <google/protobuf/message.h> <google/protobuf/wire_format.h>)
target_compile_options(memlog_proto PRIVATE ${hot_level})
target_include_directories(memlog_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(memlog_proto PUBLIC protobuf::libprotobuf)
