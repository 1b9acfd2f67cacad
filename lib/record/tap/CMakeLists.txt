# These run inside the job, so they are built the same way whatever the rest is built with, and link to the C library alone.
foreach(name tap preload)
  add_library(memlog_${name} MODULE ${name}.cpp)
  target_include_directories(memlog_${name} PRIVATE ../..)
  target_compile_options(memlog_${name} PRIVATE
    -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fvisibility=hidden -U_GLIBCXX_ASSERTIONS)
  target_link_options(memlog_${name} PRIVATE -nodefaultlibs -fno-sanitize=all -s LINKER:--no-undefined,-z,nodelete)
  target_link_libraries(memlog_${name} PRIVATE c)
endforeach()
target_sources(memlog_tap PRIVATE heap_walk.cpp)
