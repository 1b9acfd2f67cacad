# Writes the header OUTPUT, which holds the Python FILES and the libraries `tap` and `preload`.
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${name} text)
  string(APPEND entries "    AgentFile{\"${name}\", R\"python(${text})python\"},\n")
endforeach()

foreach(library tap preload)
  file(SIZE ${${library}} size)
  file(READ ${${library}} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${digits})
  string(APPEND entries "    AgentFile{\"memlog_agent/${library}.bin\", {\"${bytes}\", ${size}}},\n")
endforeach()

string(SHA1 version "${entries}")
string(SUBSTRING ${version} 0 12 version)
file(WRITE ${OUTPUT} "#pragma once
#include <array>
#include <string_view>
struct AgentFile {
  std::string_view name;
  std::string_view text;
};
constexpr std::string_view kAgentVersion = \"${version}\";
constexpr std::array kAgentFiles{
${entries}};
")
