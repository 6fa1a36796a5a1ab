#pragma once

#include <climits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/request_json.h"

namespace hone {

// A request's body. Takes linear time. Throws InvalidRequest for bad JSON or too deep a nesting.
Json parse_body(std::string text);

// A part of a request that knows its own path, so that every refusal names it. Null counts as absent.
class Field {
 public:
  explicit Field(const Json& root) : value_(&root) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  // A member of this object. Every member of an absent field is absent.
  Field operator[](std::string_view key) const;
  // This field, or `other` if this one is absent.
  Field operator|(const Field& other) const { return *this || !other ? *this : other; }
  // Whether this is that string.
  bool operator==(std::string_view text) const { return is_text() && value_->get_ref<const std::string&>() == text; }

  [[nodiscard]] bool is_text() const { return *this && value_->is_string(); }
  [[nodiscard]] bool is_list() const { return *this && value_->is_array(); }
  [[nodiscard]] bool is_object() const { return *this && value_->is_object(); }

  // These refuse an absent field.
  [[nodiscard]] const Json& json() const;
  [[nodiscard]] const Json& object() const;
  [[nodiscard]] std::string text() const;

  // These accept one.
  [[nodiscard]] std::string text_or_empty() const { return *this ? text() : ""; }
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::optional<bool> flag() const;
  [[nodiscard]] std::optional<float> number(double least, double most) const;
  // Values beyond an int's range count as the nearest int.
  [[nodiscard]] std::optional<int> integer(int least, int most = INT_MAX) const;

  [[nodiscard]] const std::string& path() const { return path_; }
  // Throws InvalidRequest: "<path> <problem>".
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  Field(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

  const Json* value_;
  std::string path_;
};

}  // namespace hone
