# Internal: neither the libraries nor their headers are installed.

add_library(memlog_dependencies INTERFACE)
target_include_directories(memlog_dependencies INTERFACE .)
target_include_directories(memlog_dependencies SYSTEM INTERFACE
  ${PROTOZERO_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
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
      <ranges> <set> <span> <string> <variant> <vector> <fmt/format.h> <tsl/robin_map.h>)
  endforeach()
endif()

add_library(memlog_lib INTERFACE)
target_link_libraries(memlog_lib INTERFACE memlog_dependencies)

file(GLOB_RECURSE remaining CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER remaining EXCLUDE REGEX ^record/tap/)

# memlog_unit(NAME HEAT FOLDER...) compiles the folders' own sources as one file, the target memlog_NAME. Small folders
# share a unit, since most of the time goes into the same templates. None should take over 16 seconds.
function(memlog_unit name heat)
  list(JOIN ARGN | folders)
  set(sources ${remaining})
  list(FILTER sources INCLUDE REGEX "^(${folders})/[^/]*$")
  if(heat STREQUAL hot)
    list(FILTER sources EXCLUDE REGEX "/([a-z_]*words|answer|step_choice|phase_tree)\\.cpp$")  # They run once.
  endif()
  list(REMOVE_ITEM remaining ${sources})
  set(remaining ${remaining} PARENT_SCOPE)
  add_library(memlog_${name} OBJECT ${sources})
  target_link_libraries(memlog_${name} PRIVATE memlog_dependencies)
  target_link_libraries(memlog_lib INTERFACE $<TARGET_OBJECTS:memlog_${name}>)
  memlog_compile(memlog_${name} ${heat})
endfunction()

# Every record, buffer or row passes through the hot units. They go first, because the linker keeps the first copy of a
# template that several units use.
memlog_unit(base hot base model tf render)
memlog_unit(readers hot formats formats/json formats/profile formats/stream formats/text)
memlog_unit(events hot replay/events replay/steps)
memlog_unit(rules hot leaks attribution kernels)

memlog_unit(fold hot replay/fold fold)
memlog_unit(replay cold "formats/[a-z]*" replay replay/steps)
memlog_unit(session cold answer session leaks steps peak kernels timeline diff)
memlog_unit(oom cold oom forecast summary phases)
memlog_unit(report cold check report export)
memlog_unit(record cold io record)
# A new folder needs no line here until it is large or hot.
if(remaining)
  memlog_unit(others cold ".*")
endif()

add_subdirectory(record/tap)
add_subdirectory(record/agent)
add_subdirectory(report)
