file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|static_fmt)\\.cpp$")
add_library(memlog_cli STATIC ${sources})
target_include_directories(memlog_cli PUBLIC .)
# Not pkg-config's flags: their definitions would not match the precompiled headers.
target_include_directories(memlog_cli SYSTEM PRIVATE ${NCURSES_INCLUDE_DIRS})
target_link_libraries(memlog_cli PUBLIC memlog_lib PRIVATE ${NCURSES_LINK_LIBRARIES})
target_compile_definitions(memlog_cli PUBLIC MEMLOG_VERSION="${PROJECT_VERSION}")
memlog_compile(memlog_cli cold)

# A unit of its own, so that an edit to a command does not compile CLI11 and toml++ again.
add_library(memlog_parser STATIC parser/parser.cpp)
target_include_directories(memlog_parser SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(memlog_parser PRIVATE memlog_cli CLI11::CLI11)
target_compile_definitions(memlog_parser PRIVATE TOML_ENABLE_FORMATTERS=0)
memlog_compile(memlog_parser cold)

# It is linked first, so its copies of a template are kept, and must be optimised.
add_library(memlog_main OBJECT main.cpp)
target_link_libraries(memlog_main PRIVATE memlog_cli)
memlog_compile(memlog_main hot)
add_executable(memlog)
target_link_libraries(memlog PRIVATE memlog_main memlog_cli memlog_parser)

# The tarball's program: the same objects, linked again. It takes our libraries as files, because their targets would
# bring the shared libraries along.
pkg_check_modules(ARCHIVES QUIET absl_btree ncursesw protobuf re2 libutf8proc libzstd zlib)
get_target_property(lib_objects memlog_lib INTERFACE_LINK_LIBRARIES)
list(REMOVE_ITEM lib_objects memlog_dependencies)
add_executable(memlog-static EXCLUDE_FROM_ALL static_fmt.cpp $<TARGET_OBJECTS:memlog_main> ${lib_objects})
target_include_directories(memlog-static SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(memlog-static PRIVATE ${hot_level})
add_dependencies(memlog-static memlog_cli memlog_parser memlog_proto)
target_link_libraries(memlog-static PRIVATE
  $<TARGET_FILE:memlog_cli> $<TARGET_FILE:memlog_parser> $<TARGET_FILE:memlog_proto>
  ${ARCHIVES_STATIC_LDFLAGS} Threads::Threads)
# The linker warns of calls such as getpwnam, which work only beside the very glibc that they were linked with.
target_link_options(memlog-static PRIVATE -static LINKER:--fatal-warnings)

# Writes man/ and completions/ from the commands' own descriptions: `./dev docs`.
add_executable(memlog-manual manual/main.cpp manual/completions.cpp)
target_link_libraries(memlog-manual PRIVATE memlog_cli)
memlog_compile(memlog-manual cold)
