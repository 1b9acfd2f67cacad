#include "formats/failure/job_notes.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "formats/failure/text_form.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

void apply_setting(std::string_view name, std::string_view text, MemorySettings& settings) {
  const std::string value = lowercase(text);
  const bool is_on = value == "1" || value == "true";
  if (name.ends_with("FRACTION")) {
    double fraction = 0;
    std::from_chars(value.data(), value.data() + value.size(), fraction);
    if (fraction > 0) settings.fraction = fraction;
  }
  if (name.ends_with("PREALLOCATE")) settings.grows_pool = value == "0" || value == "false";
  if (name.ends_with("GROWTH")) settings.grows_pool = is_on;
  if (name.ends_with("UNIFIED_MEMORY")) settings.unifies_memory = is_on;
  if (name.ends_with("ALLOCATOR")) settings.replaces_allocator = value == "platform" || value.starts_with("cuda_");
}

// It leaves the line to the other forms.
bool note_setting(PastedLines& line, ErrorDraft& errors) {
  errors.job().note_settings(line.whole());
  // People list their settings under the error too. Only a name is sure to be of the same run.
  if (RaisedError* error = contains(line.whole(), kNewFractionVariable) ? errors.amend(line) : nullptr)
    error->clues.settings.uses_new_fraction_name = true;
  return false;
}

bool take_epoch(PastedLines& line, ErrorDraft& errors) {
  static const Pattern epoch(R"((?m)Epoch\s(\d{1,9})/\d+\s*$)");
  // Keras's progress. The bar may show its first step while that still runs.
  static const Pattern later_step(R"((^|[\s\x08])([2-9]|[1-9]\d+)/(\d+|Unknown)\s+(\[[=>.]|━|-\s\d|\d+s\s))");
  const auto number = line.take<1>(epoch);
  if (!number) return false;
  errors.job().note_epoch(printed_number((*number)[0]), line.is_followed_by(later_step));
  errors.note_epoch();
  return true;
}

// ColabFold and AlphaFold predict one sequence at a time. The line is left to the other forms.
bool note_prediction(PastedLines& line, ErrorDraft& errors) {
  static const Pattern start(R"(Query\s\d+/\d+:\s.*\(length\s(\d{1,9})\)|for\sinput\swith\s(\d{1,9})\stokens)"
                             R"(|Running\spredict\swith\sshape\(feat\)\s=\s\{'aatype':\s\((?:\d+,\s)?(\d{1,9}),?\))");
  static const Pattern failed(R"(Could\snot\spredict\s\S+\sNot\sEnough\sGPU\smemory\?)");
  if (const auto lengths = start.groups<3>(line.rest())) {
    const auto length = std::ranges::max(*lengths, {}, &std::string_view::size);
    errors.job().note_prediction(printed_number(length));
  } else if (failed.found_in(line.rest())) {
    errors.job().note_prediction(0);
  } else {
    return false;
  }
  errors.note_framework(Framework::kJax);
  return false;
}

// A command that starts a script, as a shell or a notebook shows it. The line is left to the other forms.
bool note_command(PastedLines& line, ErrorDraft& errors) {
  static const Pattern command(R"(python[\d.]*\s+(?:-\w\s+)*(\S+\.py)\b)");
  if (const auto script = command.groups<1>(line.rest())) errors.job().note_script((*script)[0]);
  return false;
}

bool take_progress(PastedLines& line, ErrorDraft& errors) {
  static const Pattern shuffling(R"(Filling\sup\sshuffle\sbuffer.*\sof\s(\d{1,12}))");
  if (ends_cell(line.whole())) {
    errors.job().end_cell();
    errors.begin_traceback(line);
    line.take_rest();
    return true;
  }
  if (const auto elements = line.take<1>(shuffling)) {
    errors.job().note_shuffle_buffer(printed_number((*elements)[0]), line.number());
    return true;
  }
  return take_epoch(line, errors) || note_prediction(line, errors) || note_command(line, errors);
}

}  // namespace

JobClues JobNotes::clues_at(int64_t line) const {
  JobClues clues = clues_;
  clues.settings = settings_;
  if (line - shuffle_line_ > kLinesWithinError) clues.shuffle_buffer = 0;
  return clues;
}

void JobNotes::note_settings(std::string_view text) {
  // As a shell, Python, Docker or a list of variables has it.
  static const Pattern setting(
      R"((['`]?)((?:XLA_(?:PYTHON_)?CLIENT|TF_FORCE|TF_GPU)_[A-Z_]+)(["']?\]?\s*[=:,]\s*)["']?([\w.]{1,20}))");
  static const Pattern graphs_off(R"(XLA_FLAGS.*--xla_gpu_enable_command_buffer=(["']|\s|$))");
  static const Pattern advice(R"((?i)\b(try|maybe|consider|can|should|disable|please)\s|\(empty)");
  if (contains(text, kNewFractionVariable)) settings_.uses_new_fraction_name = true;
  if (advice.found_in(text)) return;
  if (graphs_off.found_in(text)) settings_.turns_graphs_off = true;
  while (const auto found = setting.groups<4>(text)) {
    const auto [quote, name, sign, value] = *found;
    // The allocator's hint quotes a whole setting.
    if (quote.empty() || sign != "=") apply_setting(name, value, settings_);
    text.remove_prefix(static_cast<size_t>(value.data() - text.data()) + value.size());
  }
}

void JobNotes::note_rocm_in(std::string_view line) {
  static const Pattern rocm(R"(rocm_|HIP_ERROR|hipError|MIOpen|name:\s(AMD|Radeon|Vega))");
  if (rocm.found_in(line)) clues_.on_rocm = true;
}

void JobNotes::note_epoch(int64_t number, bool has_finished_step) {
  if (number <= std::exchange(last_epoch_, number)) ++clues_.earlier_fits;
  clues_.activity = JobActivity::kTraining;
  clues_.epochs_done = std::max<int64_t>(0, number - 1);
  clues_.in_first_epoch = number == 1 && !has_finished_step;
}

void JobNotes::note_script(std::string_view path) { clues_.activity = activity_of_file(path); }

void JobNotes::note_prediction(int64_t input_length) {
  clues_.activity = JobActivity::kPredicting;
  if (input_length > 0) clues_.input_length = input_length;
}

void JobNotes::note_shuffle_buffer(int64_t elements, int64_t line) {
  clues_.shuffle_buffer = elements;
  shuffle_line_ = line;
}

void JobNotes::end_cell() {
  clues_ = {.in_notebook = true, .on_rocm = clues_.on_rocm};
  last_epoch_ = 0;
}

const TextForm kSettingForm{
    R"(XLA_(PYTHON_)?CLIENT_|TF_FORCE_(GPU|UNIFIED)|TF_GPU_ALLOCATOR|xla_gpu_enable_command_buffer)",
    make_form_parser<note_setting>};

const TextForm kProgressForm{
    R"(Epoch\s\d+/\d+\s*$|Query\s\d+/\d+:|for\sinput\swith\s\d|Running\spredict\swith|Could\snot\spredict\s)"
    R"(|Filling\sup\sshuffle|python[\d.]*\s+(-\w\s+)*\S+\.py|^\f$)",
    make_form_parser<take_progress>};

}  // namespace mlog
