// How is the job doing now? An update as a screen, a line or an object. Like `summary`, it has no rules of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "model/warning.h"
#include "render/document.h"
#include "session/follow.h"

namespace mlog {

struct StepChart {
  std::string title;
  std::vector<Bytes> columns;  // More than a window has room for, unless the steps are few.
  std::string top;             // The labels of its axes.
  std::string first;
  std::string last;
};

// What the screen shows. It is small and has no part in the replay, so it is kept, and laid out again for a new size.
struct WatchView {
  Paragraph title;
  std::optional<StepChart> chart{};
  Grid allocators{};
  std::vector<Paragraph> findings{};  // A failure, and the verdict.
  std::vector<Paragraph> details{};
  Paragraph forecast{};  // When the memory will be full.
  std::vector<Paragraph> remarks{};
  std::string footer{};
};

struct WindowSize {
  size_t columns = 0;
  size_t rows = 0;
};

WatchView watch_view(const Update& update);
// Before the first update.
WatchView waiting_view(Activity activity, const std::string& name);
std::string describe_activity(Activity activity, const std::string& name);
std::string describe_hidden_rows(size_t count);

// Printable lines that fit the window. The title and the findings are the last to go, and the chart the first.
std::vector<Paragraph> lay_out(const WatchView& view, WindowSize window);
// No lines if it has too little room.
std::vector<Paragraph> draw_chart(const StepChart& chart, WindowSize room);

// Both are printable, and have no line break.
std::string watch_line(const Update& update);
std::string watch_json(const Update& update);
// What stays on a terminal of this width, after the last update.
Page watch_page(const Update& update, size_t width);
Warnings watch_warnings(const Update& update);

}  // namespace mlog
