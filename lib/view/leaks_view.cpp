#include "view/leaks_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mlog {
namespace {

std::string verdict_name(Verdict verdict) {
  constexpr std::array kNames{"growing", "undecided", "stable"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::vector<std::string> kernel_names(const Names& names, const LeakSite& site) {
  std::vector<std::string> list;
  for (const KernelId kernel : site.kernels) list.push_back(names[kernel]);
  return list;
}

std::string site_label(const Names& names, const LeakSite& site) {
  if (site.kernels.size() > 1 && site.newest().origin == Origin::kUnnamed) {
    const auto [smallest, largest] = std::ranges::minmax(site.buffers, {}, &Buffer::requested);
    return fmt::format("{}{} to {})", kUnnamedPrefix, format_size(smallest->requested),
                       format_size(largest->requested));
  }
  return names[site.kernel()] +
         (site.kernels.size() > 1 ? fmt::format(" and {} like it", site.kernels.size() - 1) : "");
}

std::vector<Column<LeakSite>> site_columns(const Run& run) {
  using Row = LeakSite;
  const Names& names = *run.names;
  return {
      {"kernel", "", [&](const Row& site) { return names[site.kernel()]; }},
      {"", "KERNEL", [&](const Row& site) { return site_label(names, site); }},
      {"allocator", run.allocators.size() > 1 ? "ALLOCATOR" : "",
       [&](const Row& site) { return names[site.allocator]; }},
      {"verdict", "VERDICT", [](const Row& site) { return verdict_name(site.verdict); }},
      {"buffers", "BUFFERS", [](const Row& site) { return Count{std::ssize(site.buffers)}; }, kAddsUp},
      {"bytes", "SIZE", [](const Row& site) { return Size{site.bytes}; }, kAddsUp},
      {"bytes_per_step", "PER STEP", [](const Row& site) { return maybe<SizeChange>(site.bytes_per_step); }},
      {"", "TENSOR", [&](const Row& site) { return tensor_value(names, &site.newest()); }},
      {"dtype", "", [](const Row& site) { return dtype_value(&site.newest()); }},
      {"shape", "", [&](const Row& site) { return shape_value(names, &site.newest()); }},
      {"later_name", "", [&](const Row& site) { return name_value(names, site.newest().later_name); }},
      {"released_at_step", "RELEASED IN", [](const Row& site) { return maybe<int64_t>(site.released_at_step); }},
      {"inferred", "", [](const Row& site) { return site.newest().origin == Origin::kInferred; }},
      {"kernels", "", [&](const Row& site) { return kernel_names(names, site); }},
  };
}

TablePtr buffers_table(const Run& run, const Leaks& leaks, const RowOptions& rows) {
  std::vector<const Buffer*> buffers;
  std::vector<Verdict> verdicts(run.buffers.size());
  const auto position = [&run](const Buffer* buffer) { return static_cast<size_t>(buffer - run.buffers.data()); };
  for (const LeakSite& site : leaks.sites) {
    buffers.insert(buffers.end(), site.buffers.begin(), site.buffers.end());
    for (const Buffer* buffer : site.buffers) verdicts[position(buffer)] = site.verdict;
  }
  std::vector<Column<const Buffer*>> columns = buffer_columns(run);
  columns.insert(columns.begin() + 1,
                 {"verdict", "VERDICT", [position, verdicts = std::move(verdicts)](const Buffer* buffer) {
                    return verdict_name(verdicts[position(buffer)]);
                  }});
  return make_table(std::move(buffers), std::move(columns), rows);
}

std::string where_to_look(const Names& names, const Buffer& leaked) {
  if (leaked.requested <= 8 && names[leaked.kernel] == "TF_NewTensor") {
    return "These are Python numbers made into tensors. In eager mode TensorFlow caches one for each distinct value, "
           "for good. "
           "Pass a number that changes as a NumPy array or a tf.Variable.";
  }
  if (leaked.origin != Origin::kUnnamed)
    return "Look for a list, dict, queue or callback that keeps this kernel's result.";
  return "No record names these buffers, so they are results of eager ops or XLA. Look for a list, dict or callback "
         "that keeps "
         "tensors of this size.";
}

}  // namespace

std::string describe_growth(const Run& run, const LeakSite& site) {
  const Names& names = *run.names;
  std::string text = site_label(names, site);
  const KernelId later = site.newest().later_name;
  if (later != KernelId::kNone && !names.traits(later).pass_through) text += fmt::format(" (later {})", names[later]);
  text += fmt::format(" keeps {} more each step", format_size(site.bytes_per_step.value_or(0)));
  Bytes requested = 0;
  for (const Buffer* buffer : site.buffers) requested += buffer->requested;
  if (run.allocators.size() > 1) text += " on " + names[site.allocator];
  if (site.bytes - requested > requested / 10) text += ", padding included";
  if (!site.released_at_step) return fmt::format("{} ({} in all)", text, format_size(site.bytes));
  return fmt::format("{} ({} until it is released in step {})", text, format_size(site.bytes), *site.released_at_step);
}

Paragraph leak_finding(const Run& run, const Selection& selection, const Leaks& leaks) {
  const auto growing = std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict);
  if (growing > 0) {
    std::string text = fmt::format("Leak: {}.", describe_growth(run, leaks.sites.front()));
    if (growing > 1)
      text += fmt::format(" With {}, {} has leaked.", count_of(growing - 1, "smaller site"),
                          format_size(leaks.leaked_bytes.value_or(0)));
    return {text, Tone::kBad};
  }
  if (!leaks.leaked_bytes) return {fmt::format("A leak cannot be ruled out: {}.", leaks.doubt), Tone::kDoubt};
  if (leaks.grows_in_other_steps) {
    return {
        "The run leaks, but no leaked buffer is from these steps. (What the last step keeps cannot be told from its "
        "result.)",
        Tone::kDoubt};
  }
  if (selection.limits_kernels()) {
    return {leaks.sites.empty() ? "No kernel that matches --kernel keeps any memory."
                                : "No leak among the kernels that match --kernel.",
            Tone::kPlain};
  }
  if (leaks.sites.empty()) return {"No leak: every buffer here is freed.", Tone::kGood};
  return {
      fmt::format("No leak: the {} that stays allocated is level after warm-up.", format_size(leaks.candidate_bytes)),
      Tone::kGood};
}

Document leaks_document(const Subject& subject, const Selection& selection, const RowOptions& rows,
                        bool single_buffers) {
  const Run& run = subject.run;
  Document document = begin_document(subject, selection);
  const Leaks leaks = find_leaks(run, selection);
  document.warn(leaks.warnings);
  document.fields = {{"leaked_bytes", maybe<Size>(leaks.leaked_bytes)},
                     {"candidate_bytes", Size{leaks.candidate_bytes}}};
  document.page.emplace_back(leak_finding(run, selection, leaks));
  if (selection.limits_steps()) document.go_on("Only buffers allocated in the chosen steps are counted.");

  // With --buffers, the buffers are the list that --sort and --top arrange.
  document.list("candidates", make_table(leaks.sites, site_columns(run), single_buffers ? RowOptions{} : rows));
  if (single_buffers) document.list("buffers", buffers_table(run, leaks, rows));
  document.show(document.csv);
  if (leaks.leaked_bytes > 0) {
    document.say(where_to_look(subject.names(), leaks.sites.front().newest()));
    if (!single_buffers && !selection.limits_steps())
      document.go_on(subject.command("leaks", "--buffers"), Tone::kCommand);
  }
  return document;
}

}  // namespace mlog
