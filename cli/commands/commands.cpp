#include "commands/commands.h"

namespace mlog {

std::vector<DeclaredCommand> all_commands() {
  std::vector<DeclaredCommand> commands;
  for (const auto make :
       {make_record_command, make_summary_command, make_leaks_command, make_peak_command, make_steps_command,
        make_kernels_command, make_timeline_command, make_forecast_command, make_oom_command, make_chunks_command,
        make_check_command, make_diff_command, make_report_command, make_export_command, make_convert_command}) {
    DeclaredCommand& declared = commands.emplace_back();
    declared.command = make();
    declared.info = declared.command->info();
    declared.command->declare(declared.options);
  }
  return commands;
}

std::vector<std::string> names_of(std::span<const DeclaredCommand> commands) {
  std::vector<std::string> names;
  for (const DeclaredCommand& command : commands) names.push_back(command.info.name);
  return names;
}

}  // namespace mlog
