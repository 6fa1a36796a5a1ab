#include "text/raw_value.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "text/characters.h"

namespace hone {
namespace {

using namespace json_type;

constexpr size_t kMaxScalarBytes = 512;

struct Word {
  std::string_view written;  // some templates teach Python's spelling
  std::string_view json;
  Types type;
};
constexpr std::array kWords{Word{"true", "true", kBoolean},   Word{"True", "true", kBoolean},
                            Word{"false", "false", kBoolean}, Word{"False", "false", kBoolean},
                            Word{"null", "null", kNull},      Word{"None", "null", kNull}};

// Whether a value that begins with `start` may be an object or an array.
bool opens_container(std::string_view start, Types types) {
  const std::string_view text = trim_start(start.substr(0, kMaxScalarBytes));
  return (text.starts_with('{') && (types & kObject) != 0) || (text.starts_with('[') && (types & kArray) != 0);
}

bool may_be_scalar(std::string_view start, Types types) {
  if (types == kString || start.size() > kMaxScalarBytes) return false;
  const std::string_view text = trim(start);
  if (text.empty()) return true;
  if ((types & kNumber) != 0 && text.find_first_not_of("0123456789+-.eE") == std::string_view::npos) return true;
  return std::ranges::any_of(
      kWords, [&](const Word& word) { return (types & word.type) != 0 && word.written.starts_with(text); });
}

}  // namespace

RawValue::Form RawValue::decide() const {
  if (opens_container(held_, types_)) return (types_ & kString) != 0 ? Form::undecided : Form::json;
  return may_be_scalar(held_, types_) ? Form::undecided : Form::string;
}

std::string RawValue::append(std::string_view text) {
  if (form_ == Form::string) return json_escape(text);
  if (form_ == Form::json) return std::string(text);
  held_ += text;
  form_ = decide();
  if (form_ == Form::undecided) return {};
  return form_ == Form::string ? '"' + json_escape(held_) : held_;
}

std::string RawValue::finish() {
  if (form_ != Form::undecided) return form_ == Form::string ? "\"" : "";
  const std::string_view text = trim(held_);
  for (const Word& word : kWords) {
    if ((types_ & word.type) != 0 && text == word.written) return std::string(word.json);
  }
  return nlohmann::json::accept(text) ? std::string(text) : json_quote(held_);
}

}  // namespace hone
