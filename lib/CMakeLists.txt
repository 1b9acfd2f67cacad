# Internal: neither the library nor its headers are installed.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(memlog_lib STATIC ${sources})
target_include_directories(memlog_lib PUBLIC .)
target_include_directories(memlog_lib SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(memlog_lib
  PUBLIC fmt::fmt tsl::robin_map Threads::Threads
  PRIVATE memlog_proto nlohmann_json::nlohmann_json ZLIB::ZLIB Iconv::Iconv PkgConfig::RE2 PkgConfig::ZSTD)
