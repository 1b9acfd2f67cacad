# Internal: neither the libraries nor their headers are installed.

add_library(memlog_dependencies INTERFACE)
target_include_directories(memlog_dependencies INTERFACE .)
target_include_directories(memlog_dependencies SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(memlog_dependencies INTERFACE ZLIB_CONST PROTOZERO_USE_VIEW=std::string_view)
# Debian has no libfmt.a for the static program, so fmt comes from its headers.
target_link_libraries(memlog_dependencies INTERFACE
  memlog_proto fmt::fmt-header-only nlohmann_json::nlohmann_json tsl::robin_map Threads::Threads ZLIB::ZLIB
  PkgConfig::ABSL_BTREE PkgConfig::RE2 PkgConfig::UTF8PROC PkgConfig::ZSTD)

add_library(memlog_lib INTERFACE)
target_link_libraries(memlog_lib INTERFACE memlog_dependencies)

# Of a template that several folders use, the linker keeps the first copy. In this order that is the best optimised.
set(folders base model tf io read write capture replay analyze render view export)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/capture/tap/[^/]*$")
  add_library(memlog_${folder} OBJECT ${sources})
  target_link_libraries(memlog_${folder} PRIVATE memlog_dependencies)
  target_link_libraries(memlog_lib INTERFACE $<TARGET_OBJECTS:memlog_${folder}>)
endforeach()

# Every record, buffer or row passes through these. GCC stops inlining once a file has grown by a set share, which a
# whole folder reaches too soon.
set(hot memlog_base memlog_model memlog_tf memlog_io memlog_read memlog_write memlog_capture memlog_replay
  memlog_analyze memlog_render)
memlog_optimise(-O2 ${hot})
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  memlog_optimise(--param=inline-unit-growth=100 ${hot})
endif()
memlog_optimise(-O3 memlog_read memlog_replay)
memlog_optimise(-O1 memlog_export memlog_view)
# GCC 12 does not see that a B-tree's first node is short on purpose, and never used beyond its end.
target_compile_options(memlog_replay PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds>)

add_subdirectory(capture/tap)
add_subdirectory(capture/agent)
add_subdirectory(view/report)
