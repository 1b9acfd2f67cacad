// Enums and variants, handled so that the compiler names any case that is missing.
#pragma once

#include <cstdlib>
#include <variant>

namespace mlog {

// Follows a switch in which every value of an enum returns. A default case would hide a value that is missing.
[[noreturn]] inline void unreachable() { std::abort(); }

// Joins lambdas into one visitor for std::visit.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

// A variant whose copying and moving can be compiled once, by `extern template`. For a wide variant that takes seconds
// in each folder that would otherwise do it.
template <typename Variant>
struct CompiledOnce : Variant {
  using Variant::Variant;
  CompiledOnce(const CompiledOnce& other);
  CompiledOnce(CompiledOnce&& other) noexcept;
  CompiledOnce& operator=(const CompiledOnce& other);
  CompiledOnce& operator=(CompiledOnce&& other) noexcept;
  ~CompiledOnce();
};
template <typename Variant>
CompiledOnce<Variant>::CompiledOnce(const CompiledOnce& other) = default;
template <typename Variant>
CompiledOnce<Variant>::CompiledOnce(CompiledOnce&& other) noexcept = default;
template <typename Variant>
CompiledOnce<Variant>& CompiledOnce<Variant>::operator=(const CompiledOnce& other) = default;
template <typename Variant>
CompiledOnce<Variant>& CompiledOnce<Variant>::operator=(CompiledOnce&& other) noexcept = default;
template <typename Variant>
CompiledOnce<Variant>::~CompiledOnce() = default;

}  // namespace mlog
