#include "view/peak_view.h"

#include <fmt/format.h>

#include "view/buffer_columns.h"
#include "view/place_columns.h"
#include "view/questions.h"
#include "view/run_words.h"

namespace mlog {
namespace {

struct PeakRow {
  Peak peak;
  TablePtr buffers;
  Bytes unlisted;  // What --kernel and --top leave out.
};

void describe_peak(Page& page, const Peak& peak, const Run& run) {
  const Names& names = *run.names;
  if (!peak.bytes) {
    page.add_paragraph(fmt::format("The peak of {} is unknown.", names[peak.allocator]), Tone::kDoubt);
    return;
  }
  page.add_paragraph(describe_peak_level(run, peak, format_exact_size(*peak.bytes)), Tone::kTitle);
  if (const Buffer* buffer = peak.set_by) {
    std::string text = fmt::format("{} set the peak with {}", at_place(names[buffer->kernel], names[buffer->place]),
                                   format_size(buffer->bytes));
    const std::string tensor = tensor_text(buffer->dtype, names[buffer->shape]);
    if (!tensor.empty()) text += " for " + tensor;
    page.add_line(text + ".");
  }
  if (peak.step) {
    page.add_line(fmt::format("{} was carried in from earlier, and {} is the step's own.", format_size(peak.carried_in),
                              format_size(peak.own_bytes())));
  }
  if (peak.inferred > 0) {
    page.add_line(
        fmt::format("{} is inferred from kernel outputs: its allocation was not logged.", format_size(peak.inferred)));
  }
}

// A leak is thousands of like buffers, so people get a row a kernel.
TablePtr peak_shares_table(const std::vector<const Buffer*>& buffers, Bytes peak, const Names& names,
                           const RowOptions& rows) {
  using Row = KernelShare;
  const auto whole = static_cast<double>(std::max<Bytes>(peak, 1));
  Columns<Row> columns{{"kernel", "KERNEL", [&](const Row& row) { return names[row.kernel]; }},
                       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                       {"", "SHARE", [whole](const Row& row) { return Share{static_cast<double>(row.bytes) / whole}; }},
                       {"buffers", "BUFFERS", [](const Row& row) { return Count{row.buffers}; }, kAddsUp},
                       {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.largest); }},
                       {"", "LATER NAME", [&](const Row& row) { return name_value(names, row.largest->later_name); }}};
  return make_table(shares_by_kernel(buffers, names),
                    with_place(std::move(columns), [&](const Row& row) { return names[row.largest->place]; }), rows);
}

Value part_of_peak(const PeakRow& row, Bytes bytes) { return known_if(row.peak.bytes.has_value(), Size{bytes}); }

Columns<PeakRow> peak_columns(const Names& names, const Steps& steps) {
  using Row = PeakRow;
  const auto set_by = [&](const Row& row) -> Value {
    if (row.peak.set_by == nullptr) return {};
    return names[row.peak.set_by->kernel];
  };
  return {
      {"allocator", "", [&](const Row& row) { return names[row.peak.allocator]; }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.peak.bytes); }},
      {"step", "", [&](const Row& row) { return maybe<int64_t>(steps.number_of(row.peak.step)); }},
      {"set_by", "", set_by},
      {"carried_in_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.carried_in); }},
      {"own_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.own_bytes()); }},
      {"inferred_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.inferred); }},
      {"unlisted_bytes", "", [](const Row& row) { return part_of_peak(row, row.unlisted); }},
      {"buffers", "", [](const Row& row) { return row.buffers; }},
  };
}

}  // namespace

Answer peak_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool single_buffers) {
  const Run& run = log.run;
  const Columns<const Buffer*> columns = buffer_columns(log.names(), run.steps, run.accounts);
  Answer answer;
  std::vector<PeakRow> peaks;
  std::vector<const Buffer*> all_buffers;
  for (const AllocatorId allocator : selection.allocators()) {
    Peak peak = peak_of(run, allocator);
    std::vector<const Buffer*> buffers = std::move(peak.buffers);
    std::erase_if(buffers, [&](const Buffer* buffer) { return !selection.has_kernel_of(*buffer); });
    const TablePtr listed = make_table(buffers, columns, rows);
    Bytes unlisted = peak.bytes.value_or(0);
    for (size_t row = 0; row < listed->rows_for_programs(); ++row) unlisted -= buffers[listed->source_of(row)]->bytes;

    describe_peak(answer.page, peak, run);
    if (single_buffers || rows.sort) {
      answer.page.add_table(listed);
    } else {
      answer.page.add_table(peak_shares_table(buffers, peak.bytes.value_or(0), log.names(), rows));
    }
    all_buffers.insert(all_buffers.end(), buffers.begin(), buffers.end());
    peaks.push_back({std::move(peak), listed, unlisted});
  }
  answer.fields = {{"peaks", make_table(std::move(peaks), peak_columns(log.names(), run.steps))}};
  answer.csv = make_table(std::move(all_buffers), columns, rows);
  answer.warnings = warnings_about(run.warnings, selection);
  return answer;
}

}  // namespace mlog
