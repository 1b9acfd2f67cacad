cmake_minimum_required(VERSION 3.22)
project(memlog VERSION 1.0.0 LANGUAGES CXX
        DESCRIPTION "Find the peaks, leaks and out-of-memory causes of TensorFlow and JAX jobs")

option(MEMLOG_TESTS "Build the tests" ON)
option(MEMLOG_WERROR "Treat compiler warnings as errors" OFF)
option(MEMLOG_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(CMAKE_UNITY_BUILD "Compile several folders as one file, which takes a fraction of the time" ON)
option(MEMLOG_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Since version 22, protobuf's own package file is the only one that knows its dependencies.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tsl-robin-map REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ABSL_BTREE REQUIRED IMPORTED_TARGET absl_btree)
pkg_check_modules(NCURSES REQUIRED ncursesw)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

if(MEMLOG_SANITIZE OR MEMLOG_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(MEMLOG_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Most of a release build's time would go into optimising code that runs once. The last -O is the one that counts.
set(hot_level $<$<CONFIG:Release>:-O2>)
set(cold_level $<$<CONFIG:Release>:-Og>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC spends a tenth of its time collecting its own garbage, unless it may first take a gigabyte.
  add_compile_options(--param=ggc-min-heapsize=1048576)
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Otherwise a prefetch for writing is one for reading. Processors that lack the instruction pass over it.
  add_compile_options(-mprfchw)
endif()

add_subdirectory(proto)

# After proto/, whose generated code is not ours to mend.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${MEMLOG_WERROR}>:-Werror>)
# A new enum value must be handled in every switch, in any build.
add_compile_options(-Werror=switch)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 raises these falsely inside std::string and std::optional. clang-tidy covers the real cases.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow)
  # Nor does it see that a B-tree's first node is short on purpose, and never used beyond its end.
  add_compile_options(-Wno-array-bounds)
endif()

# `heat` is hot or cold. The common headers are parsed once for each, since GCC 12 crashes on those of another level.
# That hides a missing #include, as a unity build does, so the two are turned off together.
function(memlog_compile target heat)
  target_compile_options(${target} PRIVATE ${${heat}_level})
  if(CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} REUSE_FROM memlog_${heat}_headers)
  endif()
endfunction()

add_subdirectory(lib)
add_subdirectory(cli)
include(cli/Packaging.cmake)

if(MEMLOG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
