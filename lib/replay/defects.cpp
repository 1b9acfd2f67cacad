#include "replay/defects.h"

#include <algorithm>

namespace mlog {
namespace {

Anomaly anomaly_of(DefectKind kind) {
  switch (kind) {
    case DefectKind::kDamagedRecords:
      return Anomaly::kDamagedRecords;
    case DefectKind::kTruncated:
      return Anomaly::kTruncated;
    case DefectKind::kUnreadInput:
      return Anomaly::kUnreadInput;
    case DefectKind::kOversizedLines:
      return Anomaly::kOversizedLines;
    case DefectKind::kInvalidSizes:
      return Anomaly::kInvalidSizes;
    case DefectKind::kUnknownRecords:
      return Anomaly::kUnknownRecords;
    case DefectKind::kAmbiguousRecords:
      return Anomaly::kAmbiguousRecords;
    case DefectKind::kMultipleProcesses:
      return Anomaly::kMultipleProcesses;
    case DefectKind::kUnmatchedStepMarker:
      return Anomaly::kUnmatchedStepMarker;
  }
  unreachable();
}

Warning& find_or_add(Warnings& warnings, Anomaly anomaly) {
  const auto earlier = std::ranges::find(warnings, anomaly, &Warning::anomaly);
  if (earlier != warnings.end()) return *earlier;
  return warnings.emplace_back(Warning{anomaly, 0});
}

}  // namespace

void add_defect(Warnings& warnings, const Defect& defect) {
  Warning& warning = find_or_add(warnings, anomaly_of(defect.kind));
  warning.count += defect.count;
  append_detail(warning.defect_details, defect.detail);
}

void add_to_defects(Warnings& warnings, const Warning& found) {
  Warning& warning = find_or_add(warnings, found.anomaly);
  warning.count += found.count;
  warning.particulars = found.particulars;
}

void warn_if_unfinished(Warnings& warnings, const Capture& capture, std::optional<int64_t> records) {
  if (capture.finished() || has_warning(warnings, Anomaly::kTruncated)) return;
  const int signal = capture.end.value_or(CaptureEnd{}).signal;
  warnings.push_back({Anomaly::kTruncated, 1, seen::CutRecording{signal, records}});
}

void DefectWatch::on_notice(Notice notice) {
  if (const auto* defect = std::get_if<Defect>(&notice)) add_defect(warnings_, *defect);
  if (const auto* start = std::get_if<CaptureStart>(&notice)) last_capture_ = Capture{*start};
  if (const auto* end = std::get_if<CaptureEnd>(&notice); end != nullptr && last_capture_) last_capture_->end = *end;
  next_.on_notice(std::move(notice));
}

Warnings DefectWatch::warnings() const {
  Warnings all = warnings_;
  if (last_capture_) warn_if_unfinished(all, *last_capture_, std::nullopt);
  return all;
}

}  // namespace mlog
