// One failure is told of several times: in a warning, in a dump, in an error, and again as the error is passed up. The
// readers report each message as it comes. This alone says which of them are the same failure.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/failure.h"

namespace mlog {

// While an error travels up to Python, no more lines than this are printed, apart from a dump and memory records.
constexpr int64_t kLinesOfOneFailure = 1000;
// A kernel may quote the allocator's refusal at some length before it says that it can do without.
constexpr int64_t kLinesOfOneWarning = 25;

// The allocator rounds a request up.
bool are_same_request(const Figure& one, const Figure& other);

// The allocator names an op with the scopes of the calls around it. An eager op has only its type.
bool is_same_op(std::string_view one, std::string_view other);

// What the error says was asked for: to the byte, if its tensor's shape and dtype tell.
std::optional<Figure> request_in(const RaisedError& error);

// What tells one failure from another. It points into the messages that it was taken from.
struct FailureMark {
  // Which messages there are.
  bool has_dump = false;
  const RaisedError* error = nullptr;
  const MemoryWarning* warning = nullptr;

  std::string_view allocator{};
  std::string_view process{};
  std::optional<Figure> request{};
};

FailureMark mark_of(const Failure& dump);
FailureMark mark_of(const RaisedError& error);
FailureMark mark_of(const MemoryWarning& warning);
FailureMark mark_of(const LoggedFailure& logged, bool has_dump);

// What lies between two messages.
struct MessageGap {
  int64_t lines = 0;
  bool has_records = false;
  bool job_went_on = false;  // It has allocated more than a job does while an error travels up.
  bool is_other_job = false;
};

bool is_same_failure(const FailureMark& earlier, const FailureMark& later, const MessageGap& gap);

// Keeps whatever either says. They must be the same failure.
void add_to_failure(const RaisedError& error, LoggedFailure& logged);

// What the messages of one failure show of the job between them.
JobClues joined_clues(JobClues earlier, const JobClues& later);

}  // namespace mlog
