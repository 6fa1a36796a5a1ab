#include "server/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "hone/error.h"

namespace hone {
namespace {

// JavaScript agents cut long tool output in the middle of a surrogate pair, and the half stays in
// their history. Refusing it would end the session.
void replace_lone_surrogates(std::string& text) {
  const auto half_at = [&](size_t at) {
    unsigned unit = 0;
    if (at + 6 <= text.size() && text[at] == '\\' && text[at + 1] == 'u') {
      std::from_chars(&text[at + 2], &text[at + 6], unit, 16);
    }
    return unit & 0xfc00U;
  };
  constexpr unsigned kHigh = 0xd800;
  constexpr unsigned kLow = 0xdc00;
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const unsigned half = half_at(at);
    if (half == kHigh && half_at(at + 6) == kLow) {
      at += 6;
    } else if (half == kHigh || half == kLow) {
      text.replace(at + 2, 4, "fffd");
    }
  }
}

}  // namespace

Json parse_body(std::string text) {
  replace_lone_surrogates(text);
  Json body;
  try {
    body = parse_json(text);
  } catch (const Error& error) {
    throw InvalidRequest("", fmt::format("the body {}", error.what()));
  }
  if (!body.is_object()) throw InvalidRequest("", "the body must be a JSON object");
  return body;
}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (*this) {
    if (const auto found = object().find(key); found != object().end()) member = &*found;
  }
  return {member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

const Json& Field::json() const {
  if (!*this) refuse("is required");
  return *value_;
}

const Json& Field::object() const {
  if (!json().is_object()) refuse("must be an object");
  return *value_;
}

std::string Field::text() const {
  if (!json().is_string()) refuse("must be a string");
  return value_->get_ref<const std::string&>();
}

std::vector<Field> Field::items() const {
  if (!*this) return {};
  if (!is_list()) refuse("must be an array");
  std::vector<Field> items;
  items.reserve(value_->size());
  for (const Json& item : *value_) items.push_back({&item, fmt::format("{}[{}]", path_, items.size())});
  return items;
}

std::optional<bool> Field::flag() const {
  if (!*this) return std::nullopt;
  if (!value_->is_boolean()) refuse("must be true or false");
  return value_->get<bool>();
}

std::optional<float> Field::number(double least, double most) const {
  if (!*this) return std::nullopt;
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  if (std::isnan(number) || number < least || number > most) {
    refuse(fmt::format("must be a number from {} to {}", least, most));
  }
  return static_cast<float>(number);
}

std::optional<int> Field::integer(int least, int most) const {
  if (!*this) return std::nullopt;
  const double number = value_->is_number() ? std::clamp<double>(value_->get<double>(), INT_MIN, INT_MAX) : NAN;
  if (number != std::floor(number) || number < least || number > most) {
    refuse(most == INT_MAX ? fmt::format("must be an integer of at least {}", least)
                           : fmt::format("must be an integer from {} to {}", least, most));
  }
  return static_cast<int>(number);
}

void Field::refuse(std::string_view problem) const {
  throw InvalidRequest(path_, fmt::format("{} {}", path_, problem));
}

}  // namespace hone
