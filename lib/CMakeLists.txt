# Internal: neither the libraries nor their headers are installed.

# Every record passes through a dozen small functions in these stages, so inlining across files pays.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.cpp read/*.cpp replay/*.cpp)
add_library(memlog_core STATIC ${core_sources})
set_target_properties(memlog_core PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE "${lto_supported}")
target_include_directories(memlog_core PUBLIC .)
target_include_directories(memlog_core SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(memlog_core
  PUBLIC fmt::fmt tsl::robin_map Threads::Threads
  PRIVATE memlog_proto nlohmann_json::nlohmann_json ZLIB::ZLIB Iconv::Iconv PkgConfig::RE2 PkgConfig::ZSTD)
if(lto_supported)
  target_link_options(memlog_core INTERFACE $<$<CONFIG:Release>:${CMAKE_CXX_COMPILE_OPTIONS_IPO}>)
endif()

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM sources ${core_sources})
add_library(memlog_lib STATIC ${sources})
target_include_directories(memlog_lib SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(memlog_lib
  PUBLIC memlog_core
  PRIVATE memlog_proto nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::ZSTD)

add_subdirectory(view/report)
