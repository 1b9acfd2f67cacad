// The terminal, and standard error.
#pragma once

#include <optional>
#include <string>

#include "io/input.h"
#include "render/document.h"
#include "replay/steps/loops.h"

namespace mlog {

// One that takes escape sequences.
bool is_capable_terminal(int descriptor);
Screen screen_of(int descriptor);

// Prints "memlog: message" to standard error.
void tell_user(std::string_view message);
// Those that are more than notes.
void print_serious_warnings(const Warnings& warnings);
void print_notes(const Warnings& warnings);
// Throws Error if binary output to this path would fill a terminal.
void refuse_terminal(const std::string& path);

// For one pass over a log. It shows on standard error, if that is a terminal, once the pass has gone on for a while,
// and is wiped when the function is let go of.
Input::Progress begin_progress_bar();

}  // namespace mlog
