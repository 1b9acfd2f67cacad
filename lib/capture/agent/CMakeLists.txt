# Puts the agent's Python files into the program, which writes them out for each job that it records.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})

set(entries "")
foreach(name IN LISTS files)
  file(READ ${name} text)
  string(APPEND entries "    AgentFile{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT agent_files.h @ONLY CONTENT [[
#pragma once
#include <array>
#include <string_view>
struct AgentFile {
  std::string_view name;
  std::string_view text;
};
constexpr std::array kAgentFiles{
@entries@};
]])

target_include_directories(memlog_capture SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
