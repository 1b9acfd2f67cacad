#include "commands/commands.h"

namespace mlog {

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make :
       {make_record_command, make_summary_command, make_leaks_command, make_peak_command, make_steps_command,
        make_kernels_command, make_timeline_command, make_oom_command, make_chunks_command, make_check_command,
        make_diff_command, make_report_command, make_export_command, make_convert_command}) {
    commands.push_back(make());
  }
  return commands;
}

}  // namespace mlog
