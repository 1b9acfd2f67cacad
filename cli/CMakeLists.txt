file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(memlog_cli STATIC ${sources})
target_include_directories(memlog_cli PUBLIC .)
target_include_directories(memlog_cli SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(memlog_cli PUBLIC memlog_lib PRIVATE CLI11::CLI11)
target_compile_definitions(memlog_cli PUBLIC MEMLOG_VERSION="${PROJECT_VERSION}")
memlog_optimise(-Og memlog_cli)

add_executable(memlog main.cpp)
target_link_libraries(memlog PRIVATE memlog_cli)

# Writes man/ and completions/ from the commands' own descriptions: `./dev docs`.
add_executable(memlog-manual manual/main.cpp manual/man_pages.cpp manual/completions.cpp)
target_link_libraries(memlog-manual PRIVATE memlog_cli)
