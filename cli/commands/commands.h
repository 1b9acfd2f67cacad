// The list of commands. Each is a file in this folder, which defines the function that is named for it here.
#pragma once

#include <memory>
#include <vector>

#include "command.h"

namespace mlog {

std::unique_ptr<Command> make_record_command();
std::unique_ptr<Command> make_watch_command();
std::unique_ptr<Command> make_summary_command();
std::unique_ptr<Command> make_leaks_command();
std::unique_ptr<Command> make_peak_command();
std::unique_ptr<Command> make_steps_command();
std::unique_ptr<Command> make_kernels_command();
std::unique_ptr<Command> make_timeline_command();
std::unique_ptr<Command> make_forecast_command();
std::unique_ptr<Command> make_oom_command();
std::unique_ptr<Command> make_chunks_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_diff_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_convert_command();

// In the order of the help.
inline std::vector<DeclaredCommand> all_commands() {
  std::vector<DeclaredCommand> commands;
  for (const auto make : {make_record_command, make_watch_command, make_summary_command, make_leaks_command,
                          make_peak_command, make_steps_command, make_kernels_command, make_timeline_command,
                          make_forecast_command, make_oom_command, make_chunks_command, make_check_command,
                          make_diff_command, make_report_command, make_export_command, make_convert_command}) {
    commands.emplace_back(make());
  }
  return commands;
}

}  // namespace mlog
