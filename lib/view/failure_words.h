// An out-of-memory failure in sentences.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/diagnosis.h"
#include "render/value.h"

namespace mlog {

std::string failure_verdict_name(FailureVerdict verdict);
// "Out of memory on GPU_0_bfc in step 26: upsample asked for 4.00 MiB."
std::string describe_request(const Diagnosis& failure);
// The verdict with the figures behind it.
std::string describe_verdict(const Diagnosis& failure);
// Both of those.
std::string describe_failure(const Diagnosis& failure);
// That for the first failure, and how many follow.
std::string failure_finding(std::span<const Diagnosis> failures);
std::vector<std::string> describe_missing_facts(const Diagnosis& failure);
std::vector<std::string> advice_for(const Diagnosis& failure);

// One character for each part of the pool: # in use, + partly in use, . free.
std::string draw_pool(const PoolLayout& layout);
Value figure_value(const std::optional<Figure>& figure);
std::string format_address(uint64_t address);

}  // namespace mlog
