# Internal: neither the libraries nor their headers are installed.

add_library(memlog_dependencies INTERFACE)
target_include_directories(memlog_dependencies INTERFACE .)
target_include_directories(memlog_dependencies SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(memlog_dependencies INTERFACE ZLIB_CONST PROTOZERO_USE_VIEW=std::string_view)
target_link_libraries(memlog_dependencies INTERFACE
  memlog_proto fmt::fmt nlohmann_json::nlohmann_json tsl::robin_map Threads::Threads ZLIB::ZLIB
  PkgConfig::ABSL_BTREE PkgConfig::RE2 PkgConfig::UTF8PROC PkgConfig::ZSTD)

if(CMAKE_UNITY_BUILD)
  file(CONFIGURE OUTPUT headers.cxx CONTENT "")
  foreach(heat hot cold)
    add_library(memlog_${heat}_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/headers.cxx)
    target_link_libraries(memlog_${heat}_headers PRIVATE memlog_dependencies)
    target_compile_options(memlog_${heat}_headers PRIVATE ${${heat}_level})
    target_precompile_headers(memlog_${heat}_headers PRIVATE
      <algorithm> <array> <charconv> <cmath> <deque> <filesystem> <functional> <map> <memory> <numeric> <optional>
      <ranges> <set> <span> <string> <variant> <vector> <fmt/format.h> <fmt/ranges.h> <tsl/robin_map.h>)
  endforeach()
endif()

add_library(memlog_lib INTERFACE)
target_link_libraries(memlog_lib INTERFACE memlog_dependencies)

# Every record, buffer or row passes through these folders. The others run once.
set(hot base model tf io formats formats/stream formats/text replay/events replay/steps render kernels)

# Each folder that has sources is a target: formats/text is memlog_formats_text.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_ITEM folders record/tap)
# Of a template that several folders use, the linker keeps the first copy, so the optimised ones go first.
list(PREPEND folders ${hot})
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  string(REPLACE / _ target memlog_${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE memlog_dependencies)
  target_link_libraries(memlog_lib INTERFACE $<TARGET_OBJECTS:${target}>)
  if(folder IN_LIST hot)
    memlog_compile(${target} hot)
  else()
    memlog_compile(${target} cold)
  endif()
endforeach()

add_subdirectory(record/tap)
add_subdirectory(record/agent)
add_subdirectory(report)
