#pragma once

#include <memory>
#include <span>
#include <vector>

#include "command.h"

namespace mlog {

std::unique_ptr<Command> make_summary_command();
std::unique_ptr<Command> make_steps_command();
std::unique_ptr<Command> make_kernels_command();
std::unique_ptr<Command> make_leaks_command();
std::unique_ptr<Command> make_peak_command();
std::unique_ptr<Command> make_forecast_command();
std::unique_ptr<Command> make_oom_command();
std::unique_ptr<Command> make_chunks_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_diff_command();
std::unique_ptr<Command> make_timeline_command();
std::unique_ptr<Command> make_record_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_convert_command();

// In the order of the help.
std::vector<DeclaredCommand> all_commands();
std::vector<std::string> names_of(std::span<const DeclaredCommand> commands);

}  // namespace mlog
