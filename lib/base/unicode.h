// Text from a log may be any bytes. These make it safe to print, and measure it.
#pragma once

#include <string>
#include <string_view>

namespace mlog {

// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);
// Valid UTF-8 in which control characters and direction overrides are spelled out, as \x1b.
std::string printable(std::string_view text);

// The terminal cells that printable text takes.
size_t display_width(std::string_view text);
// Cuts from the middle, where long names say least, and never parts a letter from its accents.
std::string shorten(std::string_view text, size_t width);
std::string shorten(std::string_view text, size_t width, size_t room_for_start);

}  // namespace mlog
