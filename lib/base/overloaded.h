#pragma once

namespace mlog {

// Joins lambdas into one visitor for std::visit, which then refuses to compile if an alternative has none.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};

template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace mlog
