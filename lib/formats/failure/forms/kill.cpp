// What the kernel, a scheduler or a shell says of a job that was killed.
#include <utility>

#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"
#include "formats/text/line_prefix.h"

namespace mlog {
namespace {

class KillParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    return take_kill_for_memory(line) || take_cancellation(line) || take_bare_kill(line);
  }

 private:
  bool take_kill_for_memory(PastedLines& line) {
    static const Pattern by_kernel =
        message_pattern(R"((?:[Oo]ut of memory: )?Killed process \d+ \([^)\n]*\),? (?:UID \d+, )?total-vm)"
                        R"((?::\d+kB, anon-rss:(\d{1,12})kB)?)"
                        R"(|[Oo]ut of memory: Kill(?:ed)? process|invoked oom-killer|oom-kill:constraint)");
    static const Pattern by_slurm = message_pattern(
        R"(Detected [1-9]\d* oom[-_]kill event|Exceeded (?:job|step) memory limit|tasks? [\d,-]+: Out Of Memory)"
        R"(|exceeded (?:real )?memory limit \(\d+|State:\s*OUT_OF_MEMORY|\d\s+OUT_OF_ME\S*\s+0:125)");
    static const Pattern by_limit = message_pattern(
        R"((?i:reason)\W+OOMKilled|OOMKilled\W+true|\d/\d OOMKilled|TERM_MEMLIMIT|PBS: job killed: v?mem )"
        R"(|RayOutOfMemoryError:|killed due to the node running low on memory|crashed after using all available RAM)"
        R"(|node was low on resource: memory)");
    for (const auto& [message, kind] :
         {std::pair{&by_kernel, ErrorKind::kKernelKill}, std::pair{&by_slurm, ErrorKind::kSlurmKill},
          std::pair{&by_limit, ErrorKind::kLimitKill}}) {
      const auto fields = line.take<1>(*message);
      if (!fields) continue;
      const std::string_view resident_kib = (*fields)[0];
      RaisedError& error = errors().begin(kind, line);
      error.quote = quotation(line.whole());
      if (!resident_kib.empty()) error.in_use = Figure{printed_number(resident_kib) * kKiB};
      line.take_rest();
      return true;
    }
    return false;
  }

  // Slurm also kills a job whose time is up. The shell may tell of that before Slurm does, or after.
  bool take_cancellation(PastedLines& line) {
    static const Pattern message = message_pattern("CANCELLED AT");
    if (!line.take_match(message)) return false;
    cancelled_at_line_ = line.number();
    const RaisedError* error = errors().pending(line);
    if (error != nullptr && error->kind == ErrorKind::kKilled) errors().withdraw();
    return true;
  }

  // A job may print the word itself. So it must be in a shell's or a notebook's words, or be the end of the output.
  bool take_bare_kill(PastedLines& line) {
    static const Pattern of_python(
        R"((?:line\s\d+:\s+\d+\sKilled|\[\d+\][+-]?\s+(?:\d+\s)?[Kk]illed(?::\s9)?|zsh:\skilled)\s.*python)"
        R"(|Kernel\sdied\swhile\swaiting|DeadKernelError:|kernel\sappears\sto\shave\sdied|Kernel\scrashed\swhile)");
    static const Pattern of_any_command(R"(line\s\d+:\s+\d+\sKilled|exit\scode\s137\s\(interrupted)");
    // A progress bar leaves its line open.
    static const Pattern alone(R"((?:^[\s>#]*|[\d\]a-z])Killed(?::\s9)?\s*$)");
    if (cancelled_at_line_ && line.number() - *cancelled_at_line_ <= kLinesWithinError) return false;
    const std::string_view text = without_transport_prefix(line.whole());
    const bool may_be_the_job = of_any_command.found_in(text) || alone.found_in(text);
    if (!of_python.found_in(text) && !(may_be_the_job && line.is_last_output())) return false;
    errors().begin(ErrorKind::kKilled, line).quote = quotation(line.whole());
    line.take_rest();
    return true;
  }

  std::optional<int64_t> cancelled_at_line_;
};

}  // namespace

const TextForm kKillForm{
    R"([Oo]ut of memory: Kill|invoked oom-killer|oom-kill:|Killed process|Detected \d+ oom|Exceeded job|Exceeded step)"
    R"(|exceeded (real\s)?memory|tasks?\s[\d,-]+: Out Of|OUT_OF_ME|OOMKilled|TERM_MEMLIMIT|PBS: job|RayOutOfMemory)"
    R"(|killed due to the node|crashed after using|\d\s[Kk]illed|[\]+-]\s+Killed|zsh:\skilled|Killed(:\s9)?\s*$)"
    R"(|code\s137\s\(|Kernel\s(died|crashed)|DeadKernelError|kernel\sappears|CANCELLED AT|node was low on)",
    make_form_parser<KillParser>};

}  // namespace mlog
