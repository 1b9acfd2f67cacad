# Puts the agent's Python files and its two libraries into the program, which writes them out for the jobs that it records.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
add_custom_command(OUTPUT agent_files.h
  COMMAND ${CMAKE_COMMAND} -D "FILES=${files}" -D tap=$<TARGET_FILE:memlog_tap> -D preload=$<TARGET_FILE:memlog_preload>
    -D OUTPUT=${CMAKE_CURRENT_BINARY_DIR}/agent_files.h -P embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS embed.cmake ${files} memlog_tap memlog_preload
  VERBATIM)
add_custom_target(memlog_agent_files DEPENDS agent_files.h)

add_dependencies(memlog_record memlog_agent_files)
target_include_directories(memlog_record SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
