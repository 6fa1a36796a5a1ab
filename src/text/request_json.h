#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace hone {

// Keys keep their order, or the same request would render differently from how the model wrote it.
using Json = nlohmann::ordered_json;

constexpr int kMaxRequestJsonDepth = 64;

// Takes linear time. Throws Error, whose message follows the text's name, for bad JSON or JSON past a limit.
Json parse_json(std::string_view text);
// Nothing unless the text is a JSON object within the limit of nesting.
std::optional<Json> parse_object(std::string_view text);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value, int indent = -1);
// On one line, with a space after each comma and colon, as Python writes it and so as models have seen it.
std::string to_spaced_text(const Json& value);

// An array of `describe(item)` for each item.
template <class Range, class Describe>
Json to_array(const Range& items, Describe describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace hone
