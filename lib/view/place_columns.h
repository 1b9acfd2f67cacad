// A line of the user's code and a layer, in tables and in sentences.
#pragma once

#include <string>
#include <string_view>

#include "model/names.h"
#include "render/table.h"
#include "tf/kernels.h"

namespace mlog {

// People see them right after the first column, and only where they are known. Programs find them at the end.
// `place_of` gives a row's Place, or anything else with its two members.
template <typename Row, typename PlaceOf>
Columns<Row> with_place(Columns<Row> columns, PlaceOf place_of) {
  const auto source = [place_of](const Row& row) { return unless_empty(std::string(place_of(row).source)); };
  const auto layer = [place_of](const Row& row) { return unless_empty(std::string(place_of(row).layer)); };
  const auto first_shown = std::ranges::find_if(columns, [](const auto& column) { return !column.heading.empty(); });
  if (first_shown != columns.end()) columns.insert(first_shown + 1, {{"", "SOURCE", source}, {"", "LAYER", layer}});
  columns.insert(columns.end(), {{"source", "", source}, {"layer", "", layer}});
  return columns;
}

// "MatMul at train.py:41", or "dense at train.py:12" for an op of that layer. Without a line, only the kernel.
inline std::string at_place(std::string_view kernel, const Place& place) {
  if (place.source.empty()) return short_kernel_name(kernel);
  return (place.layer.empty() ? short_kernel_name(kernel) : place.layer) + " at " + place.source;
}

}  // namespace mlog
