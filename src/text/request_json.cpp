#include "text/request_json.h"

#include <unordered_map>
#include <vector>

#include "base/fail.h"

namespace hone {
namespace {

constexpr size_t kMaxJsonValues = 2'000'000;  // each takes many times the bytes of its text

// The library's own builder searches an ordered object for each new key, and has no limit on depth.
class JsonBuilder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool key(std::string& key) { return add(std::move(key)); }
  bool start_object(size_t /*size*/) { return open(); }
  bool start_array(size_t /*size*/) { return open(); }
  bool end_array() { return add(close()); }

  bool end_object() {
    Json::array_t keys_and_values = close();
    Json::object_t object;
    object.reserve(keys_and_values.size() / 2);
    std::unordered_map<std::string_view, Json*> members;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) {
      const auto& key = keys_and_values[i].get_ref<const std::string&>();
      Json*& member = members[key];
      if (member == nullptr) member = &object.emplace_back(key, nullptr).second;
      *member = std::move(keys_and_values[i + 1]);  // of repeated keys the last counts, as in most parsers
    }
    return add(std::move(object));
  }

  static bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    fail("is not valid JSON in UTF-8: the fault is at byte {}", position);
  }

  Json result() { return std::move(open_.front().front()); }

 private:
  bool add(Json value) {
    if (++values_ > kMaxJsonValues) fail("has more than the limit of {} keys and values", kMaxJsonValues);
    open_.back().push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kMaxRequestJsonDepth) fail("is nested deeper than the limit of {} levels", kMaxRequestJsonDepth);
    open_.emplace_back();
    return true;
  }

  Json::array_t close() {
    Json::array_t values = std::move(open_.back());
    open_.pop_back();
    return values;
  }

  std::vector<Json::array_t> open_{1};
  size_t values_ = 0;
};

}  // namespace

Json parse_json(std::string_view text) {
  JsonBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.result();
}

std::optional<Json> parse_object(std::string_view text) try {
  Json value = parse_json(text);
  if (!value.is_object()) return std::nullopt;
  return value;
} catch (const Error&) {
  return std::nullopt;
}

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_spaced_text(const Json& value) {
  // Line ends within strings are escaped, so all that remain are between the parts.
  std::string text;
  for (const char letter : to_text(value, 0)) {
    if (letter != '\n') {
      text += letter;
    } else if (text.back() == ',') {
      text += ' ';
    }
  }
  return text;
}

}  // namespace hone
