find_package(GTest REQUIRED)
include(GoogleTest)

# Puts every question to some bytes. The cut tests and the fuzz targets share it.
add_library(memlog_test_support STATIC
  support/agent_job.cpp support/exercise.cpp support/log_builder.cpp support/long_jobs.cpp
  support/made_up_jobs.cpp support/made_up_kinds.cpp)
target_include_directories(memlog_test_support PUBLIC .)
target_link_libraries(memlog_test_support PUBLIC memlog_lib)
target_compile_definitions(memlog_test_support PRIVATE MEMLOG_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")

file(GLOB unit_tests CONFIGURE_DEPENDS */*_test.cpp)
add_executable(memlog-tests ${unit_tests})
target_link_libraries(memlog-tests PRIVATE memlog_test_support GTest::gmock GTest::gtest_main)
# The tests are slow to optimise, and spend their time in the library.
target_compile_options(memlog-tests PRIVATE -O0)
gtest_discover_tests(memlog-tests DISCOVERY_MODE PRE_TEST)

# The end-to-end tests run the built program, as a user would.
find_program(PYTEST NAMES pytest-3 pytest)
if(PYTEST)
  file(GLOB end_to_end_tests CONFIGURE_DEPENDS
    agent/test_*.py e2e/test_*.py golden/test_*.py released/test_*.py shape/test_*.py threads/test_*.py)
  foreach(path IN LISTS end_to_end_tests)
    cmake_path(GET path STEM name)
    add_test(NAME e2e.${name} COMMAND ${PYTEST} -q -p no:cacheprovider ${path})
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_tests_properties(e2e.${name} PROPERTIES LABELS ${folder} ENVIRONMENT
      "MEMLOG_BUILD=${PROJECT_BINARY_DIR};MEMLOG_SANITIZE=${MEMLOG_SANITIZE};PYTHONDONTWRITEBYTECODE=1")
  endforeach()
else()
  message(WARNING "pytest was not found, so ctest will leave out the end-to-end tests")
endif()

add_executable(memlog-bench-helper bench/helper.cpp)
target_link_libraries(memlog-bench-helper PRIVATE memlog_lib)
add_library(memlog-aligned-peak MODULE bench/aligned_peak.cpp)

# Compiled in every build, so that the compiler and the linter see it.
add_library(memlog_fuzz_target OBJECT fuzz/target.cpp)
target_link_libraries(memlog_fuzz_target PUBLIC memlog_test_support)
if(MEMLOG_FUZZ)
  add_executable(memlog-fuzz)
  target_link_libraries(memlog-fuzz PRIVATE memlog_fuzz_target)
  target_link_options(memlog-fuzz PRIVATE -fsanitize=fuzzer)
endif()
