#include "base/typed.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/fail.h"

namespace hone {
namespace {

std::optional<double> unit_size(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "ib" || rest == "b")) return std::nullopt;
  return std::pow(rest == "b" ? 1000 : 1024, power + 1);
}

}  // namespace

std::string lower_without_spaces(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (c != ' ') result += static_cast<char>(std::tolower(c));
  }
  return result;
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_without_spaces(text);
  if (word == "on" || word == "true" || word == "1" || word == "yes" || word == "enabled") return true;
  if (word == "off" || word == "false" || word == "0" || word == "no" || word == "disabled") return false;
  return std::nullopt;
}

size_t parse_bytes(std::string_view text) {
  const std::string plain = lower_without_spaces(text);
  const char* const last = plain.data() + plain.size();
  double number = 0;
  const auto [end, error] = std::from_chars(plain.data(), last, number, std::chars_format::fixed);
  const std::optional<double> unit = unit_size({end, last});
  if (error != std::errc() || !unit || !(number >= 0 && number * *unit < 0x1p62)) fail("expected a size, such as 8GiB");
  return static_cast<size_t>(number * *unit);
}

}  // namespace hone
