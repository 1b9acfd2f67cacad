#include "view/peak_view.h"

#include <fmt/format.h>

#include "analyze/peak_contents.h"
#include "base/text.h"

namespace mlog {
namespace {

struct PeakRow {
  Peak peak;
  TablePtr buffers;
  Bytes unlisted;  // What --kernel and --top leave out.
};

void describe_peak(const Subject& subject, const Peak& peak, Document& document) {
  const Names& names = subject.names();
  if (!peak.bytes) return document.say(fmt::format("The peak of {} is unknown.", names[peak.allocator]), Tone::kDoubt);
  document.say(fmt::format("{} peaked at {}{}.", names[peak.allocator], format_exact_size(*peak.bytes),
                           when(subject.run, peak.step)),
               Tone::kTitle);
  if (const Buffer* buffer = peak.set_by) {
    const std::string tensor = tensor_text(buffer->dtype, names[buffer->shape]);
    document.go_on(fmt::format("{} set the peak with {}{}{}.", names[buffer->kernel], format_size(buffer->bytes),
                               tensor.empty() ? "" : " for ", tensor));
  }
  if (peak.step) {
    document.go_on(fmt::format("{} was carried in from earlier, and {} is the step's own.",
                               format_size(peak.carried_in), format_size(*peak.bytes - peak.carried_in)));
  }
  if (peak.inferred > 0) {
    document.go_on(
        fmt::format("{} is inferred from kernel outputs: its allocation was not logged.", format_size(peak.inferred)));
  }
}

// A leak is thousands of like buffers, so people get a row a kernel.
TablePtr shares_table(const Run& run, const std::vector<const Buffer*>& buffers, Bytes peak, const RowOptions& rows) {
  using Row = KernelShare;
  const Names& names = *run.names;
  return make_table<Row>(
      shares_by_kernel(buffers, names),
      {{"kernel", "KERNEL", [&](const Row& row) { return names[row.kernel]; }},
       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
       {"", "SHARE",
        [peak](const Row& row) {
          return Share{static_cast<double>(row.bytes) / static_cast<double>(std::max<Bytes>(peak, 1))};
        }},
       {"buffers", "BUFFERS", [](const Row& row) { return Count{row.buffers}; }, kAddsUp},
       {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.largest); }},
       {"", "LATER NAME", [&](const Row& row) { return name_value(names, row.largest->later_name); }}},
      rows);
}

std::vector<Column<PeakRow>> peak_columns(const Run& run) {
  using Row = PeakRow;
  const auto if_known = [](const Row& row, Bytes bytes) { return row.peak.bytes ? Value(Size{bytes}) : Value(); };
  return {
      {"allocator", "", [&](const Row& row) { return (*run.names)[row.peak.allocator]; }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.peak.bytes); }},
      {"step", "", [&](const Row& row) { return maybe<int64_t>(step_number(run, row.peak.step)); }},
      {"set_by", "",
       [&](const Row& row) {
         return row.peak.set_by != nullptr ? Value((*run.names)[row.peak.set_by->kernel]) : Value();
       }},
      {"carried_in_bytes", "", [=](const Row& row) { return if_known(row, row.peak.carried_in); }},
      {"own_bytes", "",
       [=](const Row& row) { return if_known(row, row.peak.bytes.value_or(0) - row.peak.carried_in); }},
      {"inferred_bytes", "", [=](const Row& row) { return if_known(row, row.peak.inferred); }},
      {"unlisted_bytes", "", [=](const Row& row) { return if_known(row, row.unlisted); }},
      {"buffers", "", [](const Row& row) { return row.buffers; }},
  };
}

Bytes listed_bytes(const Table& buffers) {
  constexpr size_t kBytesColumn = 1;
  Bytes total = 0;
  for (size_t row = 0; row < buffers.rows_for_programs(); ++row)
    total += as_integer(buffers.cell(row, kBytesColumn)).value_or(0);
  return total;
}

}  // namespace

Document peak_document(const Subject& subject, const Selection& selection, const RowOptions& rows,
                       bool single_buffers) {
  const Run& run = subject.run;
  Document document = begin_document(subject, selection);
  std::vector<PeakRow> peaks;
  std::vector<const Buffer*> all_buffers;
  for (const AllocatorId allocator : selection.allocators()) {
    Peak peak = peak_of(run, allocator);
    std::vector<const Buffer*> buffers = std::move(peak.buffers);
    std::erase_if(buffers, [&](const Buffer* buffer) { return !selection.has_kernel_of(*buffer); });
    const TablePtr listed = make_table(buffers, buffer_columns(run), rows);
    describe_peak(subject, peak, document);
    document.show(single_buffers || rows.sort ? listed : shares_table(run, buffers, peak.bytes.value_or(0), rows));
    all_buffers.insert(all_buffers.end(), buffers.begin(), buffers.end());
    const Bytes unlisted = peak.bytes.value_or(0) - listed_bytes(*listed);
    peaks.push_back({std::move(peak), listed, unlisted});
  }
  document.fields.emplace_back("peaks", make_table(std::move(peaks), peak_columns(run)));
  document.csv = make_table(std::move(all_buffers), buffer_columns(run), rows);
  return document;
}

}  // namespace mlog
