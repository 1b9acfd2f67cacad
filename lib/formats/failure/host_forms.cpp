// The host runs out of memory: an allocation fails, or the job is killed. Last come the lines that no other form knows.

#include <optional>
#include <utility>

#include "formats/failure/text_form.h"
#include "formats/text/line_prefix.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

// An allocation on the host has failed: in NumPy, in tf.data, in Python itself, or in C++.
bool take_host_error(PastedLines& line, ErrorDraft& errors) {
  static const Pattern of_numpy = message_pattern(
      R"((?:MemoryError: )?Unable to allocate (?:([\d.]+ (?:[KMGTPE]iB|bytes)) for an )?array with shape )"
      R"(\(([\d,\s]*)\) and data type (\w+))");
  // Not a line of code in a traceback, which only names the exception.
  static const Pattern of_python(R"((?m)(?:^|[\]>|:]\s*|(?:\dZ?|\s-)\s+)MemoryError(?::.*|\s*)$|std::bad_alloc)");
  if (const auto fields = line.take<3>(of_numpy)) {
    const auto [size, dimensions, dtype] = *fields;
    RaisedError& error = errors.begin(ErrorKind::kHostAllocation, line);
    error.op = "NumPy";
    error.request = printed_size(size);
    error.shape = printed_dimensions(dimensions);
    error.dtype = dtype_from_python_name(dtype);
    return true;
  }
  static const Pattern of_dataset = message_pattern("Failed to allocate memory for the batch of component");
  if (line.take_match(of_dataset)) {
    errors.begin(ErrorKind::kHostAllocation, line).framework = Framework::kTensorFlow;
    return true;
  }
  if (only_mentions_failure(line.whole(), of_python) || !line.take_match(of_python)) return false;
  errors.begin(ErrorKind::kHostAllocation, line).quote = quotation(line.whole());
  return true;
}

// What the kernel, a scheduler or a shell says of a job that was killed.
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

  // A job may print the word itself. So it must be in a shell's or a notebook's words, be the end of the output, or
  // follow the filling of a shuffle buffer.
  bool take_bare_kill(PastedLines& line) {
    static const Pattern of_python(
        R"((?:(?:line\s|:\s+)\d+:\s+\d+\s[Kk]illed|\[\d+\][+-]?\s+(?:\d+\s)?[Kk]illed(?::\s9)?|zsh:\skilled)\s.*python)"
        R"(|Kernel\sdied\swhile\swaiting|DeadKernelError:|kernel\sappears\sto\shave\sdied|Kernel\scrashed\swhile)");
    static const Pattern of_any_command(R"(line\s\d+:\s+\d+\sKilled|exit\scode\s137\s\(interrupted)");
    // A progress bar leaves its line open.
    static const Pattern alone(R"((?:^[\s>#]*|[\d\]a-z])Killed(?::\s9)?\s*$)");
    if (cancelled_at_line_ && line.number() - *cancelled_at_line_ <= kLinesWithinError) return false;
    const std::string_view text = without_transport_prefix(line.whole());
    const bool may_be_the_job = of_any_command.found_in(text) || alone.found_in(text);
    const bool was_shuffling = errors().job().clues_at(line.number()).shuffle_buffer > 0;
    if (!of_python.found_in(text) && !(may_be_the_job && (was_shuffling || line.is_last_output()))) return false;
    errors().begin(ErrorKind::kKilled, line).quote = quotation(line.whole());
    line.take_rest();
    return true;
  }

  std::optional<int64_t> cancelled_at_line_;
};

// In a group of its own, since the landmarks of all forms are joined.
constexpr std::string_view kWordsOfExhaustion =
    R"((?i:out of (\w+\s)?memory|out-of-memory error|OutOfMemory|OUT_OF_MEMORY|memory exhausted|memory \w+ exhausted)"
    R"(|\bOOM error|\bOOM.?kill|\b(cuda|gpu|hbm|error:|fatal:) OOM\b|not enough (\w+\s)?memory)"
    R"(|insufficient (\w+\s)?memory|cannot allocate memory|(failed|unable) to allocate|memory allocation fail)"
    R"(|Resource\s?Exhausted(Error)?:|RESOURCE_EXHAUSTED:|MemoryError:))";

// A line that speaks of exhausted memory, in words that no other form has.
bool take_unknown_words(PastedLines& line, ErrorDraft& errors) {
  static const Pattern words = message_pattern(kWordsOfExhaustion);
  if (!line.is_untouched() || is_of_other_resource(line.whole())) return false;
  if (only_mentions_failure(line.whole(), words) || !line.take_match(words)) return false;
  errors.begin(ErrorKind::kUnknownWords, line).quote = quotation(line.whole());
  return true;
}

}  // namespace

const TextForm kHostErrorForm{R"(MemoryError|Unable to allocate|Failed to allocate memory for the|std::bad_alloc)",
                              make_form_parser<take_host_error>};

const TextForm kKillForm{
    R"([Oo]ut of memory: Kill|invoked oom-killer|oom-kill:|Killed process|Detected \d+ oom|Exceeded job|Exceeded step)"
    R"(|exceeded (real\s)?memory|tasks?\s[\d,-]+: Out Of|OUT_OF_ME|OOMKilled|TERM_MEMLIMIT|PBS: job|RayOutOfMemory)"
    R"(|killed due to the node|crashed after using|\d\s[Kk]illed|[\]+-]\s+Killed|zsh:\skilled|Killed(:\s9)?\s*$)"
    R"(|code\s137\s\(|Kernel\s(died|crashed)|DeadKernelError|kernel\sappears|CANCELLED AT|node was low on)",
    make_form_parser<KillParser>};

const TextForm kUnknownWordsForm{kWordsOfExhaustion, make_form_parser<take_unknown_words>};

}  // namespace mlog
