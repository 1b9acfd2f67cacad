// The compiled part of fmt, for memlog-static alone: Debian has it only as a shared library.
#include <fmt/format-inl.h>

#include <locale>

// The templates that fmt's other headers only declare.
namespace fmt::detail {

template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal<float>(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal<double>(double) noexcept;
template void vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);

}  // namespace fmt::detail
