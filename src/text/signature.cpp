#include "text/signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/numbers.h"
#include "hone/error.h"
#include "text/characters.h"
#include "text/lark.h"
#include "text/schema.h"
#include "text/schema_reader.h"

namespace hone {
namespace {

using namespace json_type;

constexpr size_t kMaxToolBytes = 4 * kMiB;  // of all tools' schemas, and of the strings that they list
constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxNameBytes = 256;
constexpr int kMaxVisits = 256;  // subschemas read for one parameter; references can loop, or multiply

// Any text in which a value does not end.
constexpr std::string_view kUnclosed = R"(~/(?s:.*)\n<\/parameter>(?s:.*)/)";

// At the top of a schema, these relate one parameter to another.
constexpr std::array kRelations{"anyOf",
                                "oneOf",
                                "allOf",
                                "not",
                                "if",
                                "enum",
                                "const",
                                "minProperties",
                                "maxProperties",
                                "propertyNames",
                                "dependencies",
                                "dependentRequired",
                                "dependentSchemas",
                                "patternProperties"};

// These may allow or list further parameters.
constexpr std::array kMoreKeys{"additionalProperties", "unevaluatedProperties", "patternProperties", "if",
                               "dependentSchemas"};

const Json& member(const Json& schema, const char* key) {
  static const Json kMissing;
  const auto found = schema.find(key);
  return found == schema.end() ? kMissing : *found;
}

// Left for the rest of a request's tools.
struct ToolBudget {
  size_t bytes = kMaxToolBytes;
  size_t steps = kMaxSchemaSteps;
};

// Integers count as numbers, and an unknown name allows anything.
Types type_named(const Json& name) {
  const Types types = types_named(name);
  return types == 0 ? kAny : types == kInteger ? kNumber : types;
}

// Ruling out an early closing tag costs in proportion to `least`, so a long minimum does without "<" instead.
std::string length_terminal(uint64_t least, std::optional<uint64_t> most) {
  constexpr uint64_t kLongMinimum = 32;
  const std::string more = most ? std::to_string(*most - std::min(least, *most)) : "";
  if (least == 0) return fmt::format("/(?s:.{{0,{}}})/", more);
  if (least < kLongMinimum) return fmt::format("/(?s:.{{{}}}.{{0,{}}})/ & {}", least, more, kUnclosed);
  return fmt::format(R"(/[^<]{{{}}}[^<\n](?s:.{{0,{}}})/)", least - 1, more);
}

// The values that a schema allows, as far as types and raw strings can tell.
struct Shape {
  Types types = kAny;
  std::string strings;  // as Parameter::raw_strings

  void narrow(const Shape& other) {
    types &= other.types;
    if (other.strings.empty()) return;
    strings = strings.empty() ? other.strings : fmt::format("({}) & ({})", strings, other.strings);
  }

  void widen(const Shape& other) {
    if ((other.types & kString) != 0) {
      if ((types & kString) == 0 || other.strings.empty()) {
        strings = other.strings;
      } else if (!strings.empty()) {
        strings += " | " + other.strings;
      }
    }
    types |= other.types;
  }
};

Shape shape_of_value(const Json& value) {
  return {type_named(value.type_name()), value.is_string() ? to_text(value) : ""};
}

class SignatureReader {
 public:
  SignatureReader(const Tool& tool, const std::string& field, ToolBudget& left)
      : document_(parse_schema(tool.parameters, field)),
        left_(left),
        signature_{.name = tool.name, .strict = tool.strict} {
    spend(tool.parameters.size());
  }

  Signature read() && {
    if (signature_.strict) signature_.schema = normal(document_.root());
    const std::vector<const Json*> parts = top_parts({"allOf", "anyOf", "oneOf"});
    for (const Json* part : parts) {
      add_properties(*part);
      const Json& others = member(*part, "additionalProperties");
      if (others.is_object() && !others.empty()) signature_.beyond_raw = "additionalProperties";
      for (const char* relation : kRelations) {
        if (part->contains(relation)) signature_.beyond_raw = relation;
      }
    }
    signature_.open = std::ranges::any_of(parts, allows_more) || std::ranges::none_of(parts, [](const Json* part) {
                        return part->contains("properties") || member(*part, "additionalProperties") == false;
                      });
    require(top_parts({"allOf"}));
    return std::move(signature_);
  }

 private:
  static bool allows_more(const Json* part) {
    return std::ranges::any_of(kMoreKeys,
                               [&](const char* key) { return part->contains(key) && (*part)[key] != false; });
  }

  void spend(size_t bytes) {
    if (bytes > left_.bytes) {
      throw InvalidRequest("tools", fmt::format("the tools' schemas are past the limit of {} bytes", kMaxToolBytes));
    }
    left_.bytes -= bytes;
  }

  // The top of the schema, and all that its references and these keywords lead to.
  [[nodiscard]] std::vector<const Json*> top_parts(std::initializer_list<const char*> keywords) const {
    std::vector<const Json*> parts{&document_.root()};
    std::set<const Json*> seen{nullptr, parts[0]};
    const auto reach = [&](const Json* part) {
      if (seen.insert(part).second) parts.push_back(part);
    };
    for (size_t i = 0; i < parts.size(); ++i) {
      reach(document_.target(*parts[i]));
      for (const char* keyword : keywords) {
        for (const Json& branch : member(*parts[i], keyword)) reach(&branch);
      }
    }
    return parts;
  }

  // What is too complex allows anything. A strict tool is refused for it, but only once it may be called.
  std::string normal(const Json& schema) try {
    return normal_form(document_, schema, signature_.strict, left_.steps);
  } catch (const Error& error) {
    if (signature_.strict) signature_.fault = error.what();
    return "{}";
  }

  void add_properties(const Json& object) {
    const Json& properties = member(object, "properties");
    if (!properties.is_object()) return;
    for (const auto& [name, schema] : properties.items()) {
      if (!names_.insert(name).second) continue;
      visits_ = 0;
      Shape shape = shape_of(schema);
      if (shape.types == 0) shape = {};
      if (schema != false) signature_.parameters.push_back({name, shape.types, normal(schema), shape.strings});
    }
  }

  void require(const std::vector<const Json*>& parts) {
    std::set<std::string> required;
    for (const Json* part : parts) {
      for (const Json& name : member(*part, "required")) {
        if (!name.is_string()) continue;
        required.insert(name);
        if (names_.insert(name).second) signature_.parameters.push_back({.name = name});
      }
    }
    const auto optional = std::ranges::stable_partition(signature_.parameters,
                                                        [&](const Parameter& p) { return required.contains(p.name); });
    signature_.required = signature_.parameters.size() - optional.size();
  }

  Shape shape_of(const Json& schema) {
    Shape shape;
    if (!schema.is_object()) return shape;
    if (++visits_ > kMaxVisits) {
      signature_.beyond_raw = "$ref";
      return shape;
    }
    const auto narrow_to_any_of = [&](const char* key, const auto& shape_of_choice) {
      if (member(schema, key).empty()) return;
      Shape choices{.types = 0};
      for (const Json& choice : schema[key]) choices.widen(shape_of_choice(choice));
      spend(choices.strings.size());
      shape.narrow(choices);
    };
    narrow_to_any_of("type", [](const Json& name) { return Shape{type_named(name)}; });
    narrow_to_any_of("enum", shape_of_value);
    for (const char* key : {"anyOf", "oneOf"})
      narrow_to_any_of(key, [&](const Json& inner) { return shape_of(inner); });
    for (const Json& inner : member(schema, "allOf")) shape.narrow(shape_of(inner));
    if (schema.contains("const")) shape.narrow(shape_of_value(schema["const"]));
    if (const Json* target = document_.target(schema)) shape.narrow(shape_of(*target));
    if (member(schema, "nullable") == true) shape.types |= kNull;
    if (signature_.strict && (shape.types & kString) != 0) narrow_strings(schema, shape);
    return shape;
  }

  void narrow_strings(const Json& schema, Shape& shape) {
    const uint64_t least = lark::count(schema, "minLength").value_or(0);
    const std::optional<uint64_t> most = lark::count(schema, "maxLength");
    if (least > 0 || most) shape.narrow({kAny, length_terminal(least, most)});
    if (const Json& pattern = member(schema, "pattern"); pattern.is_string()) {
      shape.narrow({kAny, fmt::format("{} & {}", lark::pattern(pattern.get_ref<const std::string&>()), kUnclosed)});
    }
    for (const char* key : {"format", "not", "if"}) {
      if (schema.contains(key)) signature_.beyond_raw = key;
    }
  }

  SchemaDocument document_;
  ToolBudget& left_;
  Signature signature_;
  std::set<std::string> names_;
  int visits_ = 0;
};

// Every format writes a name as it is, between quotes or angle brackets.
bool is_usable_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes && json_escape(name) == name &&
         name.find_first_of("<>") == std::string_view::npos && is_utf8(name);
}

}  // namespace

const Parameter* Signature::find(std::string_view key) const {
  const auto found = std::ranges::find(parameters, key, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

std::vector<Signature> read_signatures(const std::vector<Tool>& tools) {
  if (tools.size() > kMaxTools) {
    throw InvalidRequest("tools", fmt::format("there are {} tools; the limit is {}", tools.size(), kMaxTools));
  }
  std::vector<Signature> signatures;
  ToolBudget left;
  for (const Tool& tool : tools) {
    const std::string field = fmt::format("tools[{}]", signatures.size());
    if (!is_usable_name(tool.name)) {
      throw InvalidRequest(field + ".name",
                           fmt::format("{}.name must be 1 to {} bytes, with no quote, backslash, angle "
                                       "bracket or control character",
                                       field, kMaxNameBytes));
    }
    signatures.push_back(SignatureReader(tool, field + ".parameters", left).read());
  }
  return signatures;
}

}  // namespace hone
