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
# Most of the time goes into protobuf's headers, so the generated files are compiled as one. They define the same two
# static names, which are made unique here. Protobuf 22 and later may have others, so there each is compiled alone.
set_target_properties(memlog_proto PROPERTIES UNITY_BUILD_UNIQUE_ID MEMLOG_FILE UNITY_BUILD_CODE_BEFORE_INCLUDE [[
#include <google/protobuf/generated_message_reflection.h>
#define MEMLOG_PASTE(name, file) name##file
#define MEMLOG_JOIN(name, file) MEMLOG_PASTE(name, file)
#define schemas MEMLOG_JOIN(schemas, MEMLOG_FILE)
#define file_default_instances MEMLOG_JOIN(file_default_instances, MEMLOG_FILE)
]])
if(Protobuf_VERSION VERSION_GREATER_EQUAL 4)
  set_target_properties(memlog_proto PROPERTIES UNITY_BUILD OFF)
endif()
target_compile_options(memlog_proto PRIVATE ${hot_level})
target_include_directories(memlog_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(memlog_proto PUBLIC protobuf::libprotobuf)
