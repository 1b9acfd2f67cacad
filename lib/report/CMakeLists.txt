# Joins the page, its style and its scripts into two strings, between which the program writes the data.
set(scripts elements.js tooltip.js axes.js chart.js curves.js run_charts.js step_view.js peak_tree.js pool_map.js kernel_table.js
  page.js)
list(TRANSFORM scripts PREPEND scripts/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html.in style.css ${scripts})

file(READ style.css style)
set(script "")
foreach(name IN LISTS scripts)
  file(READ ${name} text)
  string(APPEND script "${text}")
endforeach()
set(DATA ")page\";\nconstexpr std::string_view kReportAfterData = R\"page(")
file(READ page.html.in page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT report_assets.h @ONLY CONTENT [[
#pragma once
#include <string_view>
constexpr std::string_view kReportBeforeData = R"page(@page@)page";
]])

target_include_directories(memlog_report SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
