# Internal: neither the libraries nor their headers are installed.

add_library(memlog_dependencies INTERFACE)
target_include_directories(memlog_dependencies INTERFACE .)
target_include_directories(memlog_dependencies SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(memlog_dependencies INTERFACE ZLIB_CONST PROTOZERO_USE_VIEW=std::string_view)
target_link_libraries(memlog_dependencies INTERFACE
  memlog_proto fmt::fmt nlohmann_json::nlohmann_json tsl::robin_map Iconv::Iconv Threads::Threads ZLIB::ZLIB
  PkgConfig::RE2 PkgConfig::UTF8PROC PkgConfig::ZSTD)

set(folders base model tf io read write capture replay analyze render view export)
set(earlier memlog_dependencies)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(memlog_${folder} STATIC ${sources})
  target_link_libraries(memlog_${folder} PUBLIC ${earlier})
  set(earlier memlog_${folder})
endforeach()
add_library(memlog_lib ALIAS ${earlier})

add_subdirectory(view/report)
