# It runs inside the job, so it is built the same way whatever the rest is built with, and links to the C library alone.
add_library(memlog_tap MODULE tap.cpp)
target_include_directories(memlog_tap PRIVATE ../..)
target_compile_options(memlog_tap PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fvisibility=hidden -U_GLIBCXX_ASSERTIONS)
target_link_options(memlog_tap PRIVATE -nodefaultlibs -fno-sanitize=all -s LINKER:--no-undefined LINKER:-z,nodelete)
target_link_libraries(memlog_tap PRIVATE c)
