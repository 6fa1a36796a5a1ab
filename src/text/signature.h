#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hone/request.h"

namespace hone {

// A set of JSON's types, in which numbers are integers or fractions.
using Types = unsigned;
namespace json_type {
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64;
constexpr Types kNumber = kInteger | kFraction, kAny = 127;
}  // namespace json_type

struct Parameter {
  std::string name;
  Types types = json_type::kAny;
  std::string schema = "{}";  // in normal form
  std::string raw_strings;    // the strings that it allows, as a Lark terminal over their own bytes; empty: all

  [[nodiscard]] bool takes_any_text() const { return (types & json_type::kString) != 0 && raw_strings.empty(); }
};

// A tool's schema, resolved into named parameters.
struct Signature {
  std::string name;
  std::vector<Parameter> parameters;  // the required ones first
  size_t required = 0;
  bool open = false;  // takes other names too
  bool strict = false;
  std::string schema;      // in normal form, if it is strict
  std::string fault;       // why a strict tool's schema cannot be enforced, if so; it follows "the schema"
  std::string beyond_raw;  // a keyword of the schema that the above cannot enforce on raw values, if there is one

  [[nodiscard]] const Parameter* find(std::string_view key) const;
};

// Throws InvalidRequest if a tool is malformed or past a limit.
std::vector<Signature> read_signatures(const std::vector<Tool>& tools);

}  // namespace hone
